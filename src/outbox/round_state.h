/* What a round is given, and what it gives back. */
#pragma once

#include "outbox/try.h"

#define CAUSE_REJECTED "its endpoint refused it"
#define CAUSE_EXPIRED "it has reached give_up_after"
#define CAUSE_UNREADABLE "it could not be read from the store"

enum {
    MAX_TRIES = 512,
    MAX_EXPIRED = 128, /* in one round */
};

struct round {
    struct store_job job;

    /* The scheduler sets these between rounds. */
    struct routes routes;
    struct list tries;   /* all that have been started and not recorded */
    int room;            /* how many may be under way at once; with 0 it only records */
    bool first;          /* no round of this process has been done yet */
    int64_t review_from; /* endpoints from this id on have not met the new config; 0 for none */
    int64_t unreadable;  /* the delivery on which the last round failed, or 0 */
    uint64_t drops_done; /* `drops_seen` of the last round that was done */

    uint64_t drops; /* the jobs that drop a delivery count here, on the store's thread */

    /* Its results. */
    struct list picked;
    int64_t next_us; /* on the monotonic clock: the next round is due, even if no try ends */
    int running;     /* with those that it has picked */
    int delivered;
    int failed_count;
    struct failed_delivery {
        struct delivery_id id;
        const char *cause;
    } failed[MAX_TRIES + MAX_EXPIRED + 1];
    int64_t pending, disabled;
    int64_t oldest_us; /* on the wall clock, or 0 */
    uint64_t drops_seen;
    int64_t review_next;
    int64_t reading; /* of a round that failed: the delivery whose request it was reading, or 0 */

    /* Its own. */
    struct rng rng;
    struct moment moment;
    int64_t staggered_us; /* see pace_stagger */
    int expired;
    int64_t picked_bytes;
};

static inline void round_note_failed(struct round *round, struct delivery_id id, const char *cause)
{
    round->failed[round->failed_count++] = (struct failed_delivery){id, cause};
}
