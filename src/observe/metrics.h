/* The gauges and counters of the process as a whole. Any thread may count or read. */
#pragma once

#include <stdint.h>

enum metric {
    METRIC_CLIENT_CONNECTIONS,
    METRIC_UPSTREAM_CONNECTIONS,
    METRIC_TUNNELS,
    METRIC_REPLAY_MEMORY_BYTES,
    METRIC_REPLAY_DISK_BYTES,
    METRIC_CONNECTIONS_REFUSED,
    METRIC_REQUESTS_REFUSED, /* malformed, denied or looping: they reach no upstream */
    METRIC_RELOADS,
    METRIC_RELOAD_FAILURES,
    METRIC_LOG_LINES_DROPPED,
    METRIC_SPANS_EXPORTED,
    METRIC_SPANS_DROPPED,
    METRIC_FLEET_CONNECTED,
    METRIC_FLEET_SIZE, /* 0 without a fleet */
    METRIC_FLEET_FALLBACKS,
    METRIC_STORE_MAX_BYTES, /* 0 without a store */
    METRIC_STORE_BYTES,
    METRIC_STORE_ERRORS,
    METRIC_STORE_FAILING, /* 1 from a write that failed until the next that works */
    METRIC_OUTBOX_PENDING,
    METRIC_OUTBOX_OLDEST, /* the Unix time at which the oldest pending one was accepted, or 0 */
    METRIC_OUTBOX_DISABLED_ENDPOINTS,
    METRIC_OUTBOX_ACCEPTED,
    METRIC_OUTBOX_TRIES,
    METRIC_OUTBOX_DELIVERED,
    METRIC_OUTBOX_FAILED,
    METRIC_OUTBOX_REFUSED,
    METRIC_KEYS_WAITING,
    METRIC_KEYS_RUN, /* from here on, what became of requests with an enforced key */
    METRIC_KEYS_REPLAYED,
    METRIC_KEYS_MISMATCHED,
    METRIC_KEYS_IN_DOUBT,
    METRIC_KEYS_CONFLICT,
    METRIC_KEYS_UNRECORDED,
    METRIC_COUNT,
};

void metric_add(enum metric metric, int64_t amount);
void metric_set(enum metric metric, int64_t value);
int64_t metric_get(enum metric metric);

/* The seconds since a metric that is a Unix time, or 0 while it is 0. */
int64_t metric_age(enum metric metric);
