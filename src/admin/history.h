/*
 * The totals and the last minutes of each upstream, as the admin listener shows them.
 *
 * Counts are moved here from the upstreams' tallies. Only so many unlisted hosts get a series of
 * their own, and the rest share one. Since counts move as they arrive, no total ever falls when a
 * host gains or loses its series.
 */
#pragma once

#include "admin/recent.h"
#include "admin/replicas.h"
#include "upstream/registry.h"

enum {
    HISTORY_HOSTS = 100,
    HISTORY_FAILING_HOSTS = 50, /* further series, for hosts that fail */
    HISTORY_IDLE_STEPS = 180,   /* after which an unlisted host loses its series */
    HISTORY_SERVED_STEPS = 4,   /* for which a success shows that an upstream is not wholly down */
};

#define HISTORY_SHARED_NAME "(other hosts)"

enum series_kind {
    SERIES_LISTED,
    SERIES_UNLISTED,
    SERIES_SHARED, /* sums many hosts, so it has no breaker or budget */
};

enum limit_source {
    LIMIT_NONE,
    LIMIT_FOUND,
    LIMIT_WRITTEN,
};

const char *limit_source_name(enum limit_source source);

struct series {
    struct list link;
    struct table_entry entry;
    int references; /* one from the history, and one from each scrape that lists it */
    enum series_kind kind;
    struct tally total;
    struct protection_view view;
    struct budget_settings budget;
    enum limit_source limit_source;
    int tripped[SCOPE_KINDS];  /* breakers that are not closed */
    int64_t served_until_step; /* before it, traffic that no breaker shuts out counts as served */
    struct replica_views replicas;
    struct recent *recent; /* NULL after RECENT_STEPS with no traffic */
    int64_t busy_step;     /* the last step with traffic */
    bool present;          /* in the registry, at the last collection */
    char name[];
};

struct history {
    struct registry *registry;
    struct list series;
    struct table by_name;
    int host_count;
    int64_t start_us;
    int64_t now_us; /* of the last collection */
    int64_t step;   /* the one in progress */
};

void history_init(struct history *history, struct registry *registry, int64_t now_us);
void history_fini(struct history *history);

/* Brings every series up to date. Returns the time by which it must be called again. */
int64_t history_collect(struct history *history, int64_t now_us);

/* Drops a reference, and frees the series with the last one. */
void series_release(struct series *series);
