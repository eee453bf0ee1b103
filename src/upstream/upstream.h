/* What the process knows about one upstream. It spans workers and outlives reloads. */
#pragma once

#include "base/table.h"
#include "config/config.h"
#include "observe/tally.h"
#include "policy/protection.h"

#include <pthread.h>
#include <stdatomic.h>

/* What an operator has asked for by command. Each time is monotonic, and 0 when there is none. */
struct overrides {
    enum breaker_force breaker;
    int64_t breaker_until_us;
    struct fault_settings faults; /* until then, they take the place of all configured ones */
    int64_t faults_until_us;
};

/* The faults that the config gives an upstream. This is for show: a request reads its route. */
struct configured_faults {
    struct fault_settings first; /* its own, or else its first route's that are on */
    bool whole;                  /* they are its own */
    int routes;                  /* how many of its routes have any */
};

struct upstream {
    bool listed;
    struct origin origin; /* of an unlisted one */

    pthread_mutex_t lock;
    struct protection protection;
    struct replica_set *replicas; /* of its present urls. An unlisted one's never changes */
    struct tally tally;
    struct list awaited; /* the calls that wait for its answer, oldest first */
    struct overrides overrides;
    struct configured_faults configured_faults;
    atomic_bool faults_overridden; /* lets an attempt skip the lock when they are not */

    /* The registry's own. */
    struct table_entry entry;
    struct list link;
    atomic_int pins;

    char name[]; /* the config's name, or "scheme://host:port" */
};

/* `origin` is NULL for a listed one. NULL when memory is short. */
struct upstream *upstream_new(struct str name, const struct origin *origin,
                              const struct protection_settings *settings);
void upstream_free(struct upstream *upstream);

/* Keeps its tokens, breaker states and waiters. `replicas` is NULL for an unlisted one. */
void upstream_configure(struct upstream *upstream, const struct protection_settings *settings,
                        struct replica_set *replicas);

/*
 * The replicas of these urls: the present ones if the urls are the same, and otherwise new ones
 * that nothing uses yet. The caller's pin and the result go to upstream_release together.
 */
struct replica_set *upstream_replicas_for(struct upstream *upstream,
                                          const struct upstream_config *config);

void upstream_override(struct upstream *upstream, const struct overrides *overrides);

/* A pin keeps the registry from forgetting it. To take one needs another, or registry_visit. */
void upstream_pin(struct upstream *upstream);
void upstream_unpin(struct upstream *upstream);

/* The same, for a pin and a set of its replicas, which may be NULL. */
void upstream_hold(struct upstream *upstream, struct replica_set *replicas);
void upstream_release(struct upstream *upstream, struct replica_set *replicas);

void upstream_lock(struct upstream *upstream);
void upstream_unlock(struct upstream *upstream);
