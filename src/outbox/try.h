/* One try of a delivery: a call of one attempt, from the store's hands and back into them. */
#pragma once

#include "call/call.h"
#include "outbox/pieces.h"
#include "outbox/schedule.h"
#include "outbox/stored.h"

struct delivery_try {
    /* A round sets these, on the store's thread. */
    struct list link;
    struct stored stored;
    struct outbox_settings settings; /* less the secrets */
    int64_t endpoint;
    int64_t began_us;
    bool probe;
    bool dropped;  /* its delivery has been deleted meanwhile */
    bool disabled; /* its outcome has disabled the endpoint */

    /* These are set on the outbox's thread. A round reads the outcome of one that is `settling`. */
    bool settling;
    bool ended;
    struct try_outcome outcome;
    const char *cause;               /* why there was no answer, or NULL */
    char upstream[ORIGIN_TEXT_SIZE]; /* for the log */

    /* The try's own. */
    struct task task;
    struct task *scheduler;
    struct call call;
    struct upload upload;
    struct pieces body;
    int64_t started_us, answered_us;
};

static inline struct delivery_try *try_at(struct list *node)
{
    return CONTAINER_OF(node, struct delivery_try, link);
}

/* `scheduler` is woken when it has ended. */
void try_start(struct delivery_try *try, struct call_context *context, struct store *store,
               struct task *scheduler);

/* Ends it now, if it has not ended. Unless it has had an answer, it counts for nothing. */
void try_cancel(struct delivery_try *try);

/* Ends one that has had no answer as a failure, since its place is needed. */
void try_time_out(struct delivery_try *try);

/* Takes one that has ended or never started out of its list, and frees it. */
void try_free(struct delivery_try *try);
