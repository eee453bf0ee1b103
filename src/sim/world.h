/* What a simulation is about: the scenario, its clients and its upstream. */
#pragma once

#include "base/rng.h"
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
    SCENARIO_SATURATION,
    SCENARIO_SHEDDING,
    SCENARIO_RATE_LIMIT,
    SCENARIO_BAD_REPLICA,
    SCENARIO_SLOW_REPLICA,
    SCENARIO_BAD_ROUTE,
    SCENARIO_SLOWDOWN,
    SCENARIO_FICKLE,
    SCENARIO_COUNT,
};

/* Sets of scenarios, by what their trouble does. */
enum {
    SCENARIOS_ALL = (1 << SCENARIO_COUNT) - 1,
    SCENARIOS_FAILING = 1 << SCENARIO_FLAKY | 1 << SCENARIO_OUTAGE | 1 << SCENARIO_BAD_REPLICA |
                        1 << SCENARIO_BAD_ROUTE,
    SCENARIOS_SLOW = 1 << SCENARIO_SLOW_REPLICA | 1 << SCENARIO_SLOWDOWN,
    SCENARIOS_SHORT_OF_CAPACITY = 1 << SCENARIO_SATURATION | 1 << SCENARIO_SHEDDING,
    SCENARIOS_RATIONED = SCENARIOS_SHORT_OF_CAPACITY | 1 << SCENARIO_RATE_LIMIT,
};

enum {
    WORLD_MAX_REPLICAS = 16,
    WORLD_MAX_CALLERS = 1000,
};

/* These three are in the order of their flag's choices. */
enum arrivals {
    ARRIVALS_EVEN,
    ARRIVALS_POISSON,
};

enum apart {
    APART_BY_ROUTE,
    APART_BY_CALLER,
};

enum limit {
    LIMIT_FIXED_WINDOW,
    LIMIT_TOKEN_BUCKET,
    LIMIT_EVEN,
};

enum audience {
    AUDIENCE_PATIENT,
    AUDIENCE_IMPATIENT,
    AUDIENCE_BYSTANDER, /* the trouble does not touch it, and it meets no queue */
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
    double timeout_spread;
    enum arrivals arrivals;
    int64_t workers; /* no request arrives while this many are open */
    int64_t routes, callers;
    double impatient;
    int64_t impatient_timeout_us;
    double bystanders;
    enum apart bystanders_by;
    int64_t bystander_kinds;
    int64_t bystander_latency_us, bystander_timeout_us;

    double capacity; /* attempts a second */
    int64_t latency_us;
    double latency_spread; /* each latency is uniform within this share of latency_us */
    double failure_rate;
    int64_t status; /* of a failure */
    double slow_rate;
    int64_t slow_by_us;
    int64_t trouble_at_us;
    int64_t trouble_for_us;
    int64_t failure_latency_us;
    int64_t retry_after_us; /* that a failure names */
    int64_t replicas, bad_replicas;
    double demand; /* as a multiple of what the upstream accepts in the trouble */
    enum limit limit;
    int64_t limit_window_us;
};

static inline bool scenario_is_in(enum scenario scenario, int set)
{
    return (set & 1 << scenario) != 0;
}

/* Uniform within that share of `span_us`, either way. */
static inline int64_t spread_us(int64_t span_us, double share, struct rng *rng)
{
    return (int64_t)((double)span_us * (1 + share * (2 * rng_unit(rng) - 1)));
}

static inline double seconds_from_us(int64_t time_us)
{
    return (double)time_us / SECOND_US;
}

static inline double world_total_rate(const struct world *world)
{
    return world->rate * (double)world->clients;
}

static inline double world_trouble_capacity(const struct world *world)
{
    return world_total_rate(world) * (1 - world->bystanders) / world->demand;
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
