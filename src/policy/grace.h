/*
 * The restart grace: while an upstream refuses connections, requests wait in order of age and the
 * oldest dials now and then. When it is over, one way or the other, they leave at a steady pace.
 *
 * `length_us` is the asking request's own restart_grace, since a route can change it.
 */
#pragma once

#include "policy/waiter.h"

struct grace {
    bool refusing; /* no connection has been made since the last refusal */
    int count;
    struct list queue;
    int64_t began_us;   /* the outage's first refusal */
    int64_t longest_us; /* the longest grace of any waiter */
    int64_t probe_at_us;
    int64_t release_at_us;
    int64_t pace_us;
};

enum grace_turn {
    GRACE_STAY,
    GRACE_PROBE,
    GRACE_GO,
};

void grace_init(struct grace *grace);
void grace_on_refused(struct grace *grace, int64_t now_us);
void grace_on_connected(struct grace *grace, int64_t now_us);

/* Whether a request should wait instead of dialing, or of failing on a refusal. */
static inline bool grace_holds(const struct grace *grace, int64_t length_us, int64_t now_us)
{
    return grace->refusing && length_us > 0 && now_us < grace->began_us + length_us;
}

void grace_join(struct grace *grace, struct waiter *waiter, int64_t length_us);
void grace_leave(struct grace *grace, struct waiter *waiter);

/* With GRACE_STAY, ask again at `*until_us` or when woken. Otherwise the waiter has left. */
enum grace_turn grace_poll(struct grace *grace, struct waiter *waiter, int64_t length_us,
                           int64_t now_us, int64_t *until_us);
