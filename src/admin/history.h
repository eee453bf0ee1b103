/*
 * The totals and the last minutes of each upstream, as the admin listener shows them.
 *
 * Counts are moved here from the upstreams' tallies. Only so many unlisted hosts get a series of
 * their own, and the rest share one. Since counts move as they arrive, no total ever falls when a
 * host gains or loses its series.
 */
#pragma once

#include "admin/incidents.h"
#include "upstream/registry.h"

enum {
    HISTORY_HOSTS = 100,
    HISTORY_FAILING_HOSTS = 50, /* further series, for hosts that fail */
    HISTORY_IDLE_STEPS = 180,   /* after which an unlisted host loses its series */
    HISTORY_SERVED_STEPS = 4,   /* for which a success shows that an upstream is not wholly down */
};

#define HISTORY_SHARED_NAME "(other hosts)"

struct history {
    struct registry *registry;
    struct list series;
    struct table by_name;
    struct incidents incidents;
    int host_count;
    int64_t start_us;
    int64_t now_us; /* of the last collection */
    int64_t step;   /* the one in progress */
};

void history_init(struct history *history, struct registry *registry, int64_t now_us);
void history_fini(struct history *history);

/* Brings every series up to date, and judges it. Returns when the next call is due. */
int64_t history_collect(struct history *history, int64_t now_us);
