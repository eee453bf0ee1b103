/* Turns a head into the fields of an HTTP/2 section. No I/O. */
#pragma once

#include "http/head.h"

#include <nghttp2/nghttp2.h>

/* One allocation, with its text. libnghttp2 lowers the names that it copies. */
struct h2_fields {
    size_t count;
    nghttp2_nv items[];
};

/* Each returns NULL when memory is short. Host, Content-Length and TE are theirs to write. */
struct h2_fields *h2_encode_request(const struct outgoing *request, bool secure);
struct h2_fields *h2_encode_response(const struct outgoing *response);

/* The count is 0 when none of them may be passed on. */
struct h2_fields *h2_encode_trailers(const struct head *trailers);
