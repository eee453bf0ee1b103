/*
 * The requests that end while someone is watching, for `retryd tail`. Workers only put a pointer
 * into each reader's bounded queue, and the reader's thread does the formatting. A request that
 * finds a queue full is lost to that reader, and counted.
 */
#pragma once

#include "call/timeline.h"

#include <jansson.h>

enum {
    TAIL_QUEUE_SIZE = 4096, /* requests */
    TAIL_QUEUE_BYTES = 4 * 1024 * 1024,
};

struct tail;

/*
 * Follows the requests that begin from now on. With `upstream`, which is copied, only those that
 * went to the upstream of that name, first or as a fallback; an unlisted one is named by its host,
 * or as "scheme://host:port". `reader`, a task of the calling thread, is woken when there is more
 * to read after tail_read has returned NULL, or since the opening. NULL when memory is short.
 */
struct tail *tail_open(const char *upstream, struct task *reader);

/* On the thread that opened it, like the two that follow. Takes NULL. */
void tail_close(struct tail *tail);

/*
 * The oldest request in the queue, which the caller releases, or NULL. A reader whose own output is
 * full just stops calling this for a while. A member that does not apply is left out:
 *
 *   {"time": "2026-01-02T03:04:05.678Z", "id": "5f0c...", "trace": "4bf9...", "upstream": "app",
 *    "method": "GET", "path": "/orders", "status": 200, "grpc": "unavailable",
 *    "outcome": "success_after_retry", "stop": "budget", "cause": "...", "delivery": "...",
 *    "fallback_from": "main", "cut": true, "replayed": true,
 *    "bytes": 512, "duration_ms": 31.2, "attempts_omitted": 3,
 *    "attempts": [{"kind": "first", "upstream": "app", "replica": "10.0.0.1:80", "start_ms": 0.0,
 *                  "duration_ms": 1.4, "status": 503, "grpc": "...", "failure": "reset",
 *                  "cause": "...", "cancelled": true, "fault": true}]}
 *
 * `kind` is first, retry, hedge, resend, redial, resume or fallback. An attempt has a `status`, a
 * `failure` or `cancelled`, and a status too if it got that far. Every string is printable ASCII.
 * Dump it with JSON_REAL_PRECISION(12), so that the milliseconds come out short.
 */
json_t *tail_read(struct tail *tail);

/* How many requests have been lost since this was last asked. */
uint64_t tail_take_lost(struct tail *tail);

/* For trace.c, on any thread: whether anyone is watching, and a timeline that has ended. */
bool tail_is_open(void);
void tail_offer(struct timeline *timeline);
