/*
 * The policy state that all requests to one upstream share. Each part is a mechanism of its own,
 * which knows none of the others. It has no lock; whoever shares it between threads adds one.
 */
#pragma once

#include "policy/budget.h"
#include "policy/bulkhead.h"
#include "policy/hold.h"
#include "policy/latency.h"
#include "policy/limiter.h"
#include "policy/replica.h"
#include "policy/scope.h"
#include "policy/throttle.h"

/* Its parts point at its settings and its queues at themselves, so it must not be moved. */
struct protection {
    struct protection_settings settings;
    struct observer observer;
    struct bulkhead bulkhead;
    struct budget budget;
    struct reachability whole;
    struct scope_table scopes;
    struct limiter limiter;
    struct hold_table holds;
    struct throttle throttle;
    struct latency latency;
};

struct protection_view {
    enum breaker_state breaker; /* the most severe state of any of its breakers */
    int64_t breaker_wait_us;    /* until the first open one lets a probe through */
    enum breaker_state whole_breaker;
    enum breaker_force forced; /* forced open, both states above are open, and no probe is due */
    int tripped_scopes;        /* routes, callers and flows whose breaker is not closed */
    double tokens;
    double ratio; /* what a success earns at present */
    int limit;    /* on concurrency, written or found; 0 for none */
    int active;   /* attempts */
    int waiting;  /* requests queued, held, in backoff or in grace */
    int holds, held;
};

/* False when memory is short. It needs protection_fini either way. */
bool protection_init(struct protection *protection, const struct protection_settings *settings,
                     int64_t now_us);

/* No request may be using it. */
void protection_fini(struct protection *protection);

/* Keeps tokens, breaker states and waiters. */
void protection_configure(struct protection *protection, const struct protection_settings *settings,
                          int64_t now_us);

/*
 * Overrules all of its breakers, enabled or not, until FORCE_NONE. Forced closed, they also forget
 * the failures so far, so that none of them is found open afterwards.
 */
void protection_force_breaker(struct protection *protection, enum breaker_force force);

/* Forgets the routes, callers and holds that have gone unused. */
void protection_sweep(struct protection *protection, int64_t now_us);

struct protection_view protection_view(struct protection *protection, int64_t now_us);

/* Replicas for these urls, which report to this protection. NULL when memory is short. */
struct replica_set *protection_new_replicas(struct protection *protection, const struct str *urls,
                                            size_t count);
