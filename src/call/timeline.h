/*
 * What happened to one request, attempt by attempt. It is kept only while someone wants it, and
 * feeds both spans and `retryd tail`. Nothing here changes what a call does, but for the
 * traceparent that a sampled request's attempts carry. Once it has ended it never changes, and any
 * thread that holds it may read it.
 */
#pragma once

#include "call/state.h"
#include "http/traceparent.h"

enum {
    /* Past this, each attempt takes the place of the last that has ended. */
    TIMELINE_MAX_ATTEMPTS = 64,
    /* A longer path, method or delivery id is cut. */
    TIMELINE_MAX_TEXT = 1024,
};

enum attempt_kind {
    KIND_FIRST,
    KIND_RETRY,
    KIND_HEDGE,
    KIND_RESEND,   /* after a stale connection */
    KIND_REDIAL,   /* after a refused dial: elsewhere, or in a restart grace */
    KIND_RESUME,   /* asks for the rest of a response */
    KIND_FALLBACK, /* the first at a fallback */
};

struct timeline_attempt {
    struct list link;
    uint64_t span_id;
    int64_t start_us, end_us; /* monotonic; the end is 0 while it runs */
    const char *cause;        /* of the failure: a constant phrase, or NULL */
    const char *url;          /* "scheme://host:port", and under log.access the path */
    struct sockaddr_in6 peer; /* or a sockaddr_in; all zeros unless a name led there */
    int ordinal;              /* 0 for the request's first */
    int number;               /* its Retryd-Retry */
    uint16_t status;          /* 0 without a response */
    uint16_t origin_length;   /* of the front of `url` */
    enum grpc_code grpc : 8;
    enum failure failure : 8;
    enum attempt_kind kind : 8;
    uint8_t slot;
    uint8_t version; /* of the response, or 0 */
    bool cancelled;  /* retryd gave it up before its end */
    bool fault;      /* one was injected */
    char upstream[];
};

/* How a request ended, as its driver tells it. What does not apply stays zero. */
struct request_ending {
    const char *upstream; /* the one that had it last */
    int status;           /* that the client got or, with no client, the upstream gave */
    enum request_outcome outcome;
    enum stop stop;
    uint8_t grpc;        /* 1 + the gRPC status */
    const char *cause;   /* a constant phrase */
    int64_t bytes;       /* of the response's body */
    struct str delivery; /* the id of the outbox's delivery that it made, or was a try of */
    bool background;     /* no client was waiting for it */
    bool replayed;       /* the answer was a stored one */
};

struct timeline {
    atomic_int references;
    uint64_t id;
    struct traceparent parent; /* its trace id is zero outside a trace, its span id in a new one */
    uint64_t span_id;          /* 0 unless it is sampled */
    int64_t start_us, end_us;
    struct list attempts;
    int attempt_count; /* those that were left out too */
    int omitted;
    size_t size; /* of all its memory */
    struct request_ending ending;
    const char *asked; /* the upstream that it has fallen back from first, or NULL */
    struct str method, path;
    struct str tracestate;
    uint8_t version;
    bool secure;     /* the client spoke TLS */
    bool shows_path; /* log.access was on */
    char text[];
};

/* `parent` and `span_id` are the caller's to fill in. NULL when memory is short. */
struct timeline *timeline_new(const struct request *request);
struct timeline *timeline_hold(struct timeline *timeline);

/* Takes NULL. */
void timeline_release(struct timeline *timeline);

/* Copies `ending`. False when memory is short, and the timeline is then of no use. */
bool timeline_end(struct timeline *timeline, const struct request_ending *ending);

static inline struct timeline_attempt *timeline_attempt_at(struct list *node)
{
    return CONTAINER_OF(node, struct timeline_attempt, link);
}
