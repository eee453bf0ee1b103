/* One POST of spans to the collector, which is a call like any other. */
#pragma once

#include "call/call.h"
#include "http/traceparent.h"
#include "io/buffer.h"
#include "trace/collector.h"

enum {
    POST_REPLY_SIZE = 4096, /* what is kept of the collector's answer */
    POST_CAUSE_SIZE = 64,
};

struct post {
    struct stream source; /* of the request's body */
    struct buffer *body;
    struct head *head;
    struct request request;
    struct upload upload;
    struct call call;
    int64_t ends_us;
    char traceparent[TRACEPARENT_SIZE];

    /* Once it is over. */
    const char *cause; /* why the collector did not take it, or NULL */
    char cause_text[POST_CAUSE_SIZE];
    size_t reply_length;
    char reply[POST_REPLY_SIZE];
};

/* Takes over `body`. `owner` is woken to poll it. NULL when memory is short. */
struct post *post_start(const struct collector *collector, struct call_context *context,
                        struct task *owner, struct buffer *body);

/* Whether it is over. It is retried as OTLP allows, for a few seconds at most. */
bool post_poll(struct post *post);

/* No retry is to follow. */
void post_hurry(struct post *post);

/* In any state. */
void post_free(struct post *post);
