/*
 * The policy state that all requests to one upstream share: budget, breaker, throttle, bulkhead,
 * restart grace and recent latency. It has no lock; whoever shares it between threads adds one.
 */
#pragma once

#include "policy/breaker.h"
#include "policy/budget.h"
#include "policy/bulkhead.h"
#include "policy/grace.h"
#include "policy/latency.h"
#include "policy/throttle.h"

/* Its parts point at its settings and its queues at themselves, so a protection must not be moved.
 */
struct protection {
    struct protection_settings settings;
    struct bulkhead bulkhead;
    struct grace grace;
    struct budget budget;
    struct breaker breaker;
    struct throttle throttle;
    struct latency latency;
};

struct protection_view {
    enum breaker_state breaker;
    int64_t breaker_wait_us; /* until an open breaker lets a probe through */
    double tokens;
    int active;  /* attempts */
    int waiting; /* requests queued, in backoff or in grace */
};

void protection_init(struct protection *protection, const struct protection_settings *settings,
                     int64_t now_us);

/* Keeps tokens, breaker state and waiters. */
void protection_configure(struct protection *protection, const struct protection_settings *settings,
                          int64_t now_us);
struct protection_view protection_view(struct protection *protection, int64_t now_us);

/* What the breaker last changed to; unlike protection_view, time does not move it. */
enum breaker_state protection_breaker_state(const struct protection *protection);

/* ---- With a fleet, the tokens are in a bucket elsewhere, and requests wait for them. ---- */

/* Sharing starts, or goes on, among `fleet_size` sidecars. */
void protection_join_fleet(struct protection *protection, int fleet_size, int64_t now_us);

/*
 * Falls back to a local bucket with this sidecar's share, and wakes those who wait for tokens.
 * Orders under way are forgotten. A `fleet_size` of 0 means that there is no fleet.
 */
void protection_leave_fleet(struct protection *protection, int fleet_size, int64_t now_us);

struct fleet_order protection_take_order(struct protection *protection);

/* Gives `granted` tokens to the oldest waiters, and refuses the rest of that order's `wanted`. */
void protection_fill_order(struct protection *protection, int wanted, int granted, int64_t now_us);

/* What the fleet's bucket held at its last answer. Only protection_view uses it. */
void protection_note_fleet_tokens(struct protection *protection, double tokens, int64_t now_us);
