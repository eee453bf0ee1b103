/* What the process knows about one upstream. It spans workers and outlives reloads. */
#pragma once

#include "base/table.h"
#include "config/config.h"
#include "observe/metrics.h"
#include "policy/protection.h"

#include <pthread.h>
#include <stdatomic.h>

struct upstream {
    bool listed;
    struct origin origin; /* of an unlisted one */

    pthread_mutex_t lock;
    struct protection protection;
    struct replica_set *replicas; /* of its present urls. An unlisted one's never changes */
    struct tally tally;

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

/* A pin keeps the registry from forgetting it. The first needs one already, or a visit. */
void upstream_pin(struct upstream *upstream);
void upstream_unpin(struct upstream *upstream);

/* The same, for a pin and a set of its replicas, which may be NULL. */
void upstream_hold(struct upstream *upstream, struct replica_set *replicas);
void upstream_release(struct upstream *upstream, struct replica_set *replicas);

void upstream_lock(struct upstream *upstream);
void upstream_unlock(struct upstream *upstream);
