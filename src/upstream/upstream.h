/* What the process knows about one upstream. It spans workers and outlives reloads. */
#pragma once

#include "base/table.h"
#include "http/url.h"
#include "observe/metrics.h"
#include "policy/protection.h"

#include <pthread.h>
#include <stdatomic.h>

struct upstream {
    bool listed;
    struct origin origin; /* of an unlisted one */

    pthread_mutex_t lock;
    struct protection protection;
    struct tally tally;
    enum breaker_state logged_breaker;

    atomic_uint next_replica;

    /* The registry's own. */
    struct table_entry entry;
    struct list link;
    atomic_int pins;

    char name[]; /* the config's name, or "scheme://host:port" */
};

struct upstream *upstream_new(struct str name, const struct protection_settings *settings);
void upstream_free(struct upstream *upstream);

/* Keeps its tokens, breaker state and waiters. */
void upstream_configure(struct upstream *upstream, const struct protection_settings *settings);

void upstream_lock(struct upstream *upstream);

/* Also logs a change of the breaker. */
void upstream_unlock(struct upstream *upstream);
