/* The body of retryd's own error replies, in the form that the client's SDK can read. */
#pragma once

#include "http/head.h"
#include "policy/settings.h"
#include "proxy/problem.h"

struct error_body {
    struct str content_type;
    struct str aws_code; /* for X-Amzn-ErrorType; otherwise empty */
    size_t length;       /* 0 when memory is short: the status and the fields still tell */
    char code[32];
    char text[2048];
};

/* `title` is the status's reason phrase. `request` may be NULL, unless the form is AWS's. */
void error_body_write(struct error_body *body, enum error_form form, const struct problem *problem,
                      const char *title, const struct head *request);
