/*
 * Where spans go, and one POST of them. It is a call like any other, but to an upstream that is in
 * no registry, so it is not among the users' traffic in any count, log line, page or fleet.
 */
#pragma once

#include "call/call.h"
#include "http/traceparent.h"
#include "io/buffer.h"

/* A copy of the settings, which outlives its config. */
struct collector {
    double share;
    char *service_name;
    struct address_list name_servers;
    struct upstream *upstream;
    struct route *route;
};

/* Reads the TLS files. */
struct collector *collector_new(const struct config *config, struct error *error);

/* Takes NULL. No post to it may be under way. */
void collector_free(struct collector *collector);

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
