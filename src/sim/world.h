/* What a simulation is about: the scenario, its clients and its upstream. */
#pragma once

#include "base/time.h"

#include <math.h>
#include <stdbool.h>

enum scenario {
    SCENARIO_CONTENTION,
    SCENARIO_HERD,
    SCENARIO_FLAKY,
    SCENARIO_RESTART,
    SCENARIO_OUTAGE,
    SCENARIO_OVERLOAD,
    SCENARIO_COUNT,
};

struct world {
    enum scenario scenario;
    int64_t seed;
    int64_t trials;      /* of contention */
    int64_t max_retries; /* in a herd */

    int64_t clients; /* each has a sidecar of its own */
    double rate;     /* requests a second, from each */
    int64_t duration_us;
    int64_t client_timeout_us;

    double capacity; /* attempts a second */
    int64_t latency_us;
    double latency_spread; /* each latency is uniform within this share of latency_us */
    double failure_rate;
    int64_t status; /* of a failure */
    double slow_rate;
    int64_t slow_by_us;
    int64_t trouble_at_us;
    int64_t trouble_for_us;
};

static inline double seconds_from_us(int64_t time_us)
{
    return (double)time_us / SECOND_US;
}

static inline double world_total_rate(const struct world *world)
{
    return world->rate * (double)world->clients;
}

static inline int64_t world_requests(const struct world *world)
{
    if (world->scenario == SCENARIO_HERD) {
        return world->clients;
    }
    return llround(fmax(1, world_total_rate(world) * seconds_from_us(world->duration_us)));
}

static inline int64_t world_trouble_end_us(const struct world *world)
{
    return world->trouble_at_us + world->trouble_for_us;
}

static inline bool world_in_trouble(const struct world *world, int64_t time_us)
{
    return time_us >= world->trouble_at_us && time_us < world_trouble_end_us(world);
}
