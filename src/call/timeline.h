/*
 * What happened to one request, attempt by attempt. It is kept only while someone wants it, and
 * feeds both spans and `retryd tail`. Once it has ended it never changes, and any thread that holds
 * it may read it.
 */
#pragma once

#include "call/request.h"
#include "http/traceparent.h"

enum {
    /* Past this, each attempt takes the place of the last that has ended. */
    TIMELINE_MAX_ATTEMPTS = 64,
    /* A longer path or method is cut. */
    TIMELINE_MAX_TEXT = 1024,
    /* A longer tracestate still reaches the upstream, but is left out of the spans. */
    TIMELINE_MAX_TRACESTATE = 512,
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
    struct str origin;        /* as origin_format writes it */
    struct str path;          /* as it was sent, less the query; empty unless `shows_path` */
    struct sockaddr_in6 peer; /* or a sockaddr_in; all zeros unless a name led there */
    int ordinal;              /* 0 for the request's first */
    int number;               /* its Retryd-Retry */
    uint16_t status;          /* 0 without a response */
    uint8_t grpc;             /* 1 + the gRPC status, or 0 */
    enum failure failure : 8;
    enum attempt_kind kind : 8;
    uint8_t slot;
    uint8_t version; /* 11 or 20; 0 without a connection */
    bool announced;  /* its span's id goes to the upstream, in traceparent */
    bool cancelled;  /* retryd gave it up before it had a result */
    bool fault;      /* one was injected */
    char upstream[];
};

/* How a request ended, as its driver tells it. What does not apply stays zero. */
struct request_ending {
    const char *upstream; /* the one that had it last */
    int status;           /* that the client got or, with no client, the upstream gave */
    enum request_outcome outcome;
    enum stop stop;
    const char *cause;   /* a constant phrase */
    int64_t bytes;       /* of the response's body */
    struct str delivery; /* the id of the outbox's delivery that it made, or was a try of */
    uint8_t grpc;        /* 1 + the gRPC status */
    bool cut;            /* the response broke off */
    bool background;     /* no client was waiting for it */
    bool replayed;       /* the answer was a stored one */
};

struct timeline {
    atomic_int references;
    int attempt_count; /* those that were left out too */
    int omitted;
    uint8_t version;
    bool secure;        /* the client spoke TLS */
    bool shows_path;    /* log.access was on */
    struct list queued; /* the exporter's */
    uint64_t id;
    struct traceparent parent; /* its trace id is zero outside a trace, its span id in a new one */
    uint64_t span_id;          /* 0 unless it is sampled */
    int64_t start_us, end_us;
    struct list attempts;
    size_t size; /* about that of all its memory */
    struct request_ending ending;
    char *ending_text;
    char *fallback_from; /* the first upstream that it left for a fallback, or NULL */
    struct str method, path, tracestate;
    char text[];
};

/* `parent` may be all zeros. The caller sets `span_id`. NULL when memory is short. */
struct timeline *timeline_new(const struct request *request, struct traceparent parent);
struct timeline *timeline_hold(struct timeline *timeline);

/* Takes NULL. */
void timeline_release(struct timeline *timeline);

/* Starts an attempt, for the caller to fill in. NULL when memory is short, and it is left out. */
struct timeline_attempt *timeline_add(struct timeline *timeline, const struct request *request,
                                      const char *upstream, const struct endpoint *endpoint);

/* The attempt that is running in that slot, or NULL. */
struct timeline_attempt *timeline_running(const struct timeline *timeline, int slot);

/* For the running attempt with that Retryd-Retry: names its span as the upstream's parent. */
void timeline_announce(const struct timeline *timeline, int number, struct edits *edits,
                       char text[TRACEPARENT_SIZE]);

/* Copies `ending`. False when memory is short, and the timeline is then of no use. */
bool timeline_end(struct timeline *timeline, const struct request_ending *ending);

/* Its own, and one for each attempt that it has kept. */
static inline int timeline_span_count(const struct timeline *timeline)
{
    return 1 + timeline->attempt_count - timeline->omitted;
}

static inline struct timeline_attempt *timeline_attempt_at(struct list *node)
{
    return CONTAINER_OF(node, struct timeline_attempt, link);
}
