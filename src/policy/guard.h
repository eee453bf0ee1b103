/*
 * The policy state that all requests to one upstream share: budget, breaker, throttle, bulkhead,
 * restart grace and recent latency. It has no lock; whoever shares it between threads adds one.
 */
#pragma once

#include "base/list.h"
#include "policy/settings.h"

enum breaker_state {
    BREAKER_CLOSED,
    BREAKER_HALF_OPEN,
    BREAKER_OPEN,
};

/* A request's place in one of the guard's queues. */
struct waiter {
    struct list link;
    /* Asks the owner to call retry_next soon. Runs inside any call on the guard; never re-enters.
     */
    void (*wake)(struct waiter *waiter);
};

struct guard {
    struct guard_settings settings;
};

struct guard_view {
    enum breaker_state breaker;
    int64_t breaker_wait_us; /* until an open breaker lets a probe through */
    double tokens;
    int active;  /* attempts */
    int waiting; /* requests queued, in backoff or in grace */
};

void guard_init(struct guard *guard, const struct guard_settings *settings, int64_t now_us);

/* Keeps tokens, breaker state and waiters. */
void guard_configure(struct guard *guard, const struct guard_settings *settings, int64_t now_us);
struct guard_view guard_view(struct guard *guard, int64_t now_us);

/* What the breaker last changed to; unlike guard_view, time does not move it. */
enum breaker_state guard_breaker_state(const struct guard *guard);

const char *breaker_state_name(enum breaker_state state);

/* ---- With a fleet, the tokens are in a bucket elsewhere, and requests wait for them. ---- */

/* Sharing starts, or goes on, among `fleet_size` sidecars. */
void guard_join_fleet(struct guard *guard, int fleet_size, int64_t now_us);

/* Falls back to a local bucket with this sidecar's share, and wakes those who wait for tokens. */
void guard_leave_fleet(struct guard *guard, int fleet_size, int64_t now_us);

struct fleet_order {
    int wanted;    /* tokens for requests that wait and are in no earlier order */
    double earned; /* by successes and refunds since the last order */
};

struct fleet_order guard_take_order(struct guard *guard);

/* Gives `granted` tokens to the oldest waiters, and refuses the rest of that order's `wanted`. */
void guard_fill_order(struct guard *guard, int wanted, int granted, int64_t now_us);
