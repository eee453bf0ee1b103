/*
 * A call is one request to one upstream: its attempts, the waits between them, and its result. It
 * knows no client. Its driver gives it a request and a task, polls it until it has an answer, and
 * reads the response's body from it as from any stream. A cut that can be resumed never shows.
 */
#pragma once

#include "call/attempt.h"
#include "observe/calls.h"

enum call_status {
    CALL_PENDING,     /* the request's task will be woken */
    CALL_ANSWERED,    /* with `response`, and `body` to read */
    CALL_FAILED,      /* no response will come, or no more of it */
    CALL_BODY_FAILED, /* the request's own body broke off, was malformed or stalled */
};

struct call {
    /* The driver may read these. */
    struct head *response; /* NULL for a CONNECT */
    struct stream body;
    int earlier_attempts; /* at the upstreams that it has fallen back from */
    int retry_after_ms;   /* with CALL_FAILED: how long the client should stay away, or 0 */
    bool fell_back;
    enum error_form errors : 8; /* of the upstream that the client asked for, whose SDK it is */

    /* The call's own. */
    enum call_status status : 8;
    bool failed_twice;    /* in a row, on `failing_connection` */
    int counted_attempts; /* those before the latest backoff */
    uint64_t failing_connection;
    int64_t moved_us;    /* when the body last moved or, before that, the last backoff */
    int64_t deserted_us; /* when call_on_deserted came, or 0 */
    struct doorbell doorbell;
    struct awaited awaited;
    struct attempt *attempts[RETRY_SLOTS];
    struct attempt *serving; /* the one whose response is being read */

    struct call_state state; /* the driver may read this too; it is last for its `retry` */
};

/* Takes over `destination`. Should memory be short, the call fails when it is polled. */
void call_init(struct call *call, const struct request *request, struct destination destination);

/* Does what can be done now. The driver calls it each time its task runs, also after an answer. */
enum call_status call_poll(struct call *call);

/* How the sending of the request's body stands. It can outlast the response's head. */
enum relay_status call_upload_status(const struct call *call);
int64_t call_upload_moved_us(const struct call *call);

/* Whether no attempt is reading the request's body, so that nothing would notice its end. */
bool call_is_waiting(const struct call *call);

/* At every upstream that it has tried. */
static inline int call_attempts(const struct call *call)
{
    return call->earlier_attempts + call->state.retry.attempts;
}

/* Whether a wait has followed the last attempt. */
bool call_has_waited(const struct call *call);

/* What the last failure was, in a constant phrase; NULL when its name says it all. */
const char *call_cause(const struct call *call);

/* Whoever wanted the answer may have gone: no retry follows, and an attempt gets a last second. */
void call_on_deserted(struct call *call);

/* After a CONNECT's answer or a 101: relays what `client` sends, and returns that relay. */
struct relay *call_start_tunnel(struct call *call, struct stream *client);

/*
 * Settles the call's outcome and counts it, once. `elapsed_us` is the time to its answer. Only a
 * tunnel's relay may be used afterwards.
 */
void call_finish(struct call *call, enum request_outcome outcome, int64_t elapsed_us);

/* After call_finish. */
void call_fini(struct call *call);
