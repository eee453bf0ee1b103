/*
 * One client request, from its head to the end of its response. Its task runs the function of the
 * stage that it is in; trial.c, delivery.c and tunnel.c each hold one.
 */
#pragma once

#include "body/relay.h"
#include "body/upload.h"
#include "proxy/intake.h"
#include "proxy/target.h"

enum stage {
    STAGE_TRIAL,    /* attempts and waits, for the response or for the rest of a cut one */
    STAGE_DELIVERY, /* a response is committed, and its body flows */
    STAGE_TUNNEL,
    STAGE_DONE,
};

enum {
    KEY_SIZE = sizeof "01234567-0123-0123-0123-0123456789ab"
};

struct exchange {
    struct task task;
    struct doorbell doorbell;
    struct list link;
    enum stage stage;

    const struct intake *intake;
    struct snapshot *snapshot;
    struct client *client;
    struct stream *stream; /* to the client */
    struct head *request;
    struct target target;
    struct upload upload;
    char key[KEY_SIZE]; /* the generated Idempotency-Key, or empty */

    struct retry retry;
    struct attempt *attempts[RETRY_SLOTS];
    int earlier_attempts; /* those before the latest backoff */
    const char *cause;    /* of `cause_failure`, the latest that an attempt reported */
    enum failure cause_failure;
    bool continued; /* the client has had its 100 */
    int64_t fin_us; /* when the client's FIN came; 0 until then */

    int status; /* 0 until a response is committed */
    int64_t committed_us;
    struct attempt *serving; /* the one whose response is being relayed */
    struct head *resumable;  /* that response's head, if a cut can be repaired */
    struct relay download;

    enum request_outcome outcome;
};

/* On success it takes over `target`, `stream` and `request`. False when memory is short. */
bool exchange_start(const struct intake *intake, const struct target *target, struct stream *stream,
                    struct client *client, struct head *request);

/* Frees it at once, from outside its task. */
void exchange_cancel(struct exchange *exchange);

/* The rest serves the stages. A stage's function returns true to be run again at once. */

/* Always true. A response that has not ended is cut. */
bool exchange_end(struct exchange *exchange, enum request_outcome outcome);

/* Ends it with a reply of retryd's own or, once a response is committed, by cutting that. */
bool exchange_fail(struct exchange *exchange, const struct problem *problem, int64_t retry_after_us,
                   enum request_outcome outcome);

/* Ends it because the client's body broke off, was malformed, or stalled. */
bool exchange_fail_upload(struct exchange *exchange);

/* False when the client is gone. `thorough` is as for a stream's watch. */
bool exchange_watch_client(struct exchange *exchange, bool thorough);

/* Whether that time has come. If not, the task will run when it has. */
bool exchange_is_past(struct exchange *exchange, int64_t limit_us);

/* The same, for timeouts.idle after `since_us`. */
bool exchange_is_idle(struct exchange *exchange, int64_t since_us);
