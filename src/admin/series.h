/* What the admin listener knows of one upstream: a copy of its state, its counts and health. */
#pragma once

#include "admin/recent.h"
#include "admin/replicas.h"
#include "observe/calls.h"
#include "upstream/upstream.h"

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

/* The worst first. */
enum health {
    HEALTH_FAILING,
    HEALTH_STRAINED,
    HEALTH_RECOVERING,
    HEALTH_OK,
    HEALTH_IDLE,
};

enum {
    SUMMARY_SIZE = 128
};

struct diagnosis {
    enum health health;
    enum health severity; /* the same, but for what a recovering upstream is recovering from */
    uint64_t harm;        /* ranks those of equal health */
    struct cause cause;   /* its count is 0 when there is none */
    char summary[SUMMARY_SIZE];
};

/* Failures over some time. All zeros is none. */
struct trouble {
    uint64_t failed;
    int64_t first_us, last_us;
    struct causes causes;
};

struct series {
    struct list link;
    struct table_entry entry;
    int references; /* one from the history, and one from each scrape that lists it */
    enum series_kind kind;
    bool present; /* in the registry, at the last collection */

    /* The upstream's state at the last collection. */
    struct protection_view view;
    struct budget_settings budget;
    enum limit_source limit_source;
    int tripped[SCOPE_KINDS]; /* breakers that are not closed */
    int64_t breaker_pause_us; /* the longest of theirs */
    bool refusing;            /* the latest dial was refused */
    struct overdue overdue;
    struct overrides overrides;
    struct configured_faults configured_faults;
    struct replica_views replicas;

    struct tally total;
    struct recent *recent;     /* NULL after RECENT_STEPS with no traffic */
    int64_t busy_step;         /* the last step with traffic */
    int64_t served_until_step; /* before it, traffic that no breaker shuts out counts as served */
    struct cause last_cause;   /* however old, since a breaker can outlast the minute */
    struct trouble unfiled;    /* failures of the last minute that are in no incident */
    struct diagnosis diagnosis;
    char name[];
};

/* With the upstream locked, and after series_clear_state. */
void series_copy_state(struct series *series, const struct upstream *upstream,
                       const struct protection_view *view, int64_t now_us);

/* What an upstream that has left the registry shows. Its budget stays as it was last seen. */
void series_clear_state(struct series *series);

/* The faults in force, by command or else from the config. NULL when there are none. */
const struct fault_settings *series_faults(const struct series *series);

/* Drops a reference, and frees the series with the last one. */
void series_release(struct series *series);

const char *limit_source_name(enum limit_source source);
const char *health_name(enum health health);
