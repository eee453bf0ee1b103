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
    [SCENARIO_SATURATION] = {"saturation", "Capacity falls below demand, and the excess queues"},
    [SCENARIO_SHEDDING] = {"shedding", "Capacity falls below demand, and the excess fails"},
    [SCENARIO_RATE_LIMIT] = {"rate-limit", "A patient batch sends more than its quota"},
    [SCENARIO_BAD_REPLICA] = {"bad-replica", "One replica fails"},
    [SCENARIO_SLOW_REPLICA] = {"slow-replica", "One replica is slow"},
    [SCENARIO_BAD_ROUTE] = {"bad-route", "One route fails, and the other is fine"},
    [SCENARIO_SLOWDOWN] = {"slowdown", "Answers turn slow, with no queue, and clients can wait"},
    [SCENARIO_FICKLE] = {"fickle", "The upstream is healthy, and most clients leave by choice"},
};

static const struct world usual_world = {
    .seed = 1,
    .trials = 100,
    .max_retries = 1000,
    .clients = 20,
    .rate = 10,
    .duration_us = 30 * SECOND_US,
    .client_timeout_us = 5 * SECOND_US,
    .workers = INT64_MAX,
    .routes = 1,
    .callers = 1,
    .bystander_kinds = 1,
    .impatient_timeout_us = 100 * MILLISECOND_US,
    .bystander_latency_us = UNSET,
    .bystander_timeout_us = UNSET,
    .capacity = UNSET,
    .latency_us = 5 * MILLISECOND_US,
    .latency_spread = 0.5,
    .status = 503,
    .slow_by_us = SECOND_US,
    .trouble_at_us = UNSET,
    .trouble_for_us = UNSET,
    .failure_latency_us = UNSET,
    .replicas = 1,
    .bad_replicas = UNSET,
    .demand = 1.5,
    .limit_window_us = SECOND_US,
};

static void set_clients(struct world *world)
{
    switch (world->scenario) {
    case SCENARIO_CONTENTION:
        world->clients = 100;
        break;
    case SCENARIO_HERD:
        world->clients = 500;
        world->duration_us = 1000 * SECOND_US;
        break;
    case SCENARIO_SATURATION:
        world->client_timeout_us = 2 * SECOND_US;
        break;
    case SCENARIO_RATE_LIMIT:
        world->duration_us = 6 * SECOND_US;
        world->client_timeout_us = 25 * SECOND_US;
        world->bystanders = 0.1;
        world->bystanders_by = APART_BY_CALLER;
        break;
    case SCENARIO_BAD_ROUTE:
        world->bystanders = 0.1;
        break;
    case SCENARIO_FICKLE:
        world->impatient = 2.0 / 3;
        world->bystanders = 0.4;
        world->bystander_latency_us = 4 * SECOND_US;
        world->bystander_timeout_us = 2 * SECOND_US;
        break;
    default:
        break;
    }
}

static void set_upstream(struct world *world)
{
    world->failure_rate = scenario_is_in(world->scenario, SCENARIOS_FAILING);
    world->slow_rate = scenario_is_in(world->scenario, SCENARIOS_SLOW);
    switch (world->scenario) {
    case SCENARIO_HERD:
        world->latency_spread = 0;
        break;
    case SCENARIO_FLAKY:
        world->failure_rate = 0.2;
        break;
    case SCENARIO_SHEDDING:
        world->demand = 1.25;
        break;
    case SCENARIO_RATE_LIMIT:
        world->demand = 2;
        world->status = 429;
        break;
    case SCENARIO_BAD_REPLICA:
    case SCENARIO_SLOW_REPLICA:
        world->replicas = 3;
        world->bad_replicas = 1;
        break;
    case SCENARIO_SLOWDOWN:
        world->slow_by_us = 3 * SECOND_US;
        break;
    case SCENARIO_FICKLE:
        world->latency_us = 300 * MILLISECOND_US;
        break;
    default:
        break;
    }
}

static struct world defaults_of(enum scenario scenario)
{
    struct world world = usual_world;
    world.scenario = scenario;
    /* A mechanism that learns from traffic is best seen in a sidecar that has all of it. */
    if (scenario > SCENARIO_OVERLOAD) {
        world.clients = 1;
        world.rate = 200;
    }
    set_clients(&world);
    set_upstream(&world);
    return world;
}

void scenario_add_choice(struct error *choices, const char *name)
{
    size_t used = strlen(choices->text);
    snprintf(choices->text + used, sizeof(choices->text) - used, "%s%s", used ? ", " : "", name);
}

bool scenario_choose(struct world *world, const char *name, struct error *error)
{
    struct error choices = {""};
    for (enum scenario scenario = 0; scenario < SCENARIO_COUNT; scenario++) {
        scenario_add_choice(&choices, scenario_texts[scenario].name);
        if (name != NULL && strcmp(name, scenario_texts[scenario].name) == 0) {
            *world = defaults_of(scenario);
            return true;
        }
    }
    if (name == NULL) {
        return error_set(error, "name a scenario: %s", choices.text);
    }
    return error_set(error, "unknown scenario \"%s\"; choose %s", name, choices.text);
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
    case SCENARIO_BAD_REPLICA:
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
        bool at_once = scenario_is_in(world->scenario, 1 << SCENARIO_HERD | 1 << SCENARIO_FLAKY |
                                                           1 << SCENARIO_RATE_LIMIT);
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

static int64_t longest_patience_us(const struct world *world)
{
    int64_t impatient_us = world->impatient > 0 ? world->impatient_timeout_us : 0;
    return time_max(time_max(world->client_timeout_us, world->bystander_timeout_us), impatient_us);
}

static int64_t or_else(int64_t value, int64_t fallback)
{
    return value == UNSET ? fallback : value;
}

static bool check_traffic(const struct world *world, struct error *error)
{
    if (world_requests(world) > MAX_REQUESTS) {
        return error_set(
            error, "--sidecars x --rate x --duration is %" PRId64 " requests, and the limit is %d",
            world_requests(world), MAX_REQUESTS);
    }
    if (world->bad_replicas > world->replicas) {
        return error_set(error, "--bad-replicas must not be more than --replicas");
    }
    /* An attempt outlives its client by up to a second. */
    int64_t open_us = time_min(longest_patience_us(world) + SECOND_US, world->duration_us);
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
    world->bad_replicas = or_else(world->bad_replicas, world->replicas);
    world->failure_latency_us = or_else(world->failure_latency_us, world->latency_us);
    world->bystander_latency_us = or_else(world->bystander_latency_us, world->latency_us);
    world->bystander_timeout_us = or_else(world->bystander_timeout_us, world->client_timeout_us);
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
        bool rationed = scenario_is_in(world->scenario, SCENARIOS_RATIONED);
        snprintf(line, SCENARIO_LINE_SIZE,
                 "%" PRId64 " sidecar%s at %g requests/s for %g s; capacity %.7g/s; "
                 "trouble from %g s to %g s; failure rate %g%%",
                 world->clients, units_plural((uint64_t)world->clients), world->rate,
                 seconds_from_us(world->duration_us),
                 rationed ? world_trouble_capacity(world) : world->capacity,
                 seconds_from_us(world->trouble_at_us),
                 seconds_from_us(world_trouble_end_us(world)), 100 * world->failure_rate);
    }
    return line;
}
