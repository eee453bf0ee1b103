/* Turns a scenario's name and a few flags into a whole, consistent world. */
#include "sim/scenario.h"

#include "base/units.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    UNSET = -1,
    MAX_REQUESTS = 100000000,
    MAX_OPEN_REQUESTS = 2000000,
};

/* Writes grow with the square of the clients. */
static const double MAX_CONTENTION_WORK = 2.5e9;
static const double DEFAULT_HEADROOM = 1.5;

const struct scenario_text scenario_texts[SCENARIO_COUNT] = {
    [SCENARIO_CONTENTION] = {"contention", "Clients race to update one row"},
    [SCENARIO_HERD] = {"herd", "Every client fails at the same instant"},
    [SCENARIO_FLAKY] = {"flaky", "The upstream fails a share of its attempts"},
    [SCENARIO_RESTART] = {"restart", "The upstream restarts, and refuses connections meanwhile"},
    [SCENARIO_OUTAGE] = {"outage", "The upstream has an outage"},
    [SCENARIO_OVERLOAD] = {"overload", "The upstream stalls, then works through its backlog"},
};

static struct world defaults_of(enum scenario scenario)
{
    bool herd = scenario == SCENARIO_HERD;
    static const double failure_rates[SCENARIO_COUNT] = {
        [SCENARIO_FLAKY] = 0.2, [SCENARIO_OUTAGE] = 1};
    return (struct world){
        .scenario = scenario,
        .seed = 1,
        .trials = 100,
        .max_retries = 1000,
        .clients = scenario == SCENARIO_CONTENTION ? 100 : (herd ? 500 : 20),
        .rate = 10,
        .duration_us = (herd ? 1000 : 30) * SECOND_US,
        .client_timeout_us = 5 * SECOND_US,
        .capacity = UNSET,
        .latency_us = 5 * MILLISECOND_US,
        .latency_spread = herd ? 0 : 0.5,
        .failure_rate = failure_rates[scenario],
        .status = 503,
        .slow_by_us = SECOND_US,
        .trouble_at_us = UNSET,
        .trouble_for_us = UNSET,
    };
}

bool scenario_choose(struct world *world, const char *name, struct error *error)
{
    for (enum scenario scenario = 0; scenario < SCENARIO_COUNT; scenario++) {
        if (name != NULL && strcmp(name, scenario_texts[scenario].name) == 0) {
            *world = defaults_of(scenario);
            return true;
        }
    }
    const char *choices = "contention, herd, flaky, restart, outage or overload";
    if (name == NULL) {
        return error_set(error, "name a scenario: %s", choices);
    }
    return error_set(error, "unknown scenario \"%s\"; choose %s", name, choices);
}

static int64_t default_trouble_us(const struct world *world)
{
    int64_t left_us = world->duration_us - world->trouble_at_us;
    switch (world->scenario) {
    case SCENARIO_HERD:
        return 1;
    case SCENARIO_RESTART:
        return time_min(2 * SECOND_US, left_us / 2);
    case SCENARIO_OUTAGE:
        return time_min(world->duration_us / 3, left_us / 2);
    case SCENARIO_OVERLOAD:
        return time_min(5 * SECOND_US, left_us / 2);
    default:
        return left_us;
    }
}

static bool place_trouble(struct world *world, struct error *error)
{
    if (world->trouble_at_us == UNSET) {
        bool at_once = world->scenario == SCENARIO_HERD || world->scenario == SCENARIO_FLAKY;
        world->trouble_at_us = at_once ? 0 : time_min(5 * SECOND_US, world->duration_us / 5);
    }
    if (world->trouble_for_us == UNSET) {
        world->trouble_for_us = default_trouble_us(world);
    }
    if (world->trouble_for_us <= 0 || world_trouble_end_us(world) > world->duration_us) {
        char duration[UNITS_TEXT_SIZE];
        return error_set(error, "the trouble must fit within --duration, which is %s",
                         units_format_duration(world->duration_us, duration));
    }
    return true;
}

static bool check_traffic(const struct world *world, struct error *error)
{
    if (world_requests(world) > MAX_REQUESTS) {
        return error_set(
            error, "--sidecars x --rate x --duration is %" PRId64 " requests, and the limit is %d",
            world_requests(world), MAX_REQUESTS);
    }
    /* An attempt outlives its client by up to a second. */
    int64_t open_us = time_min(world->client_timeout_us + SECOND_US, world->duration_us);
    double open = world_total_rate(world) * seconds_from_us(open_us);
    if (open > MAX_OPEN_REQUESTS) {
        return error_set(error,
                         "%.0f requests could be open at once, and the limit is %d; lower "
                         "--sidecars, --rate or --client-timeout",
                         open, MAX_OPEN_REQUESTS);
    }
    return true;
}

bool scenario_complete(struct world *world, struct error *error)
{
    double clients = (double)world->clients;
    if (world->scenario == SCENARIO_CONTENTION) {
        double most = floor(sqrt(MAX_CONTENTION_WORK / (double)world->trials));
        return clients <= most ||
               error_set(error, "with --trials %" PRId64 ", the limit on --clients is %.0f",
                         world->trials, most);
    }
    bool herd = world->scenario == SCENARIO_HERD;
    if (world->capacity == UNSET) {
        world->capacity = herd ? clients : DEFAULT_HEADROOM * world_total_rate(world);
    }
    if (herd) {
        world->client_timeout_us = world->duration_us;
    }
    return place_trouble(world, error) && (herd || check_traffic(world, error));
}

const char *scenario_describe(const struct world *world, char line[SCENARIO_LINE_SIZE])
{
    if (world->scenario == SCENARIO_CONTENTION) {
        snprintf(line, SCENARIO_LINE_SIZE, "%" PRId64 " clients; means of %" PRId64 " trials",
                 world->clients, world->trials);
    } else if (world->scenario == SCENARIO_HERD) {
        snprintf(line, SCENARIO_LINE_SIZE,
                 "%" PRId64 " clients; the upstream serves %.10g/s and sheds the excess",
                 world->clients, world->capacity);
    } else {
        snprintf(line, SCENARIO_LINE_SIZE,
                 "%" PRId64 " sidecar%s at %g requests/s for %g s; capacity %.10g/s; "
                 "trouble from %g s to %g s; failure rate %g%%",
                 world->clients, world->clients == 1 ? "" : "s", world->rate,
                 seconds_from_us(world->duration_us), world->capacity,
                 seconds_from_us(world->trouble_at_us),
                 seconds_from_us(world_trouble_end_us(world)), 100 * world->failure_rate);
    }
    return line;
}
