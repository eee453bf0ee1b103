/* How the upstream treats an attempt in each kind of trouble. */
#include "sim/server.h"

enum {
    STATUS_OK = 200,
    /* An upstream that sheds refuses what would wait longer than this. */
    SHORT_QUEUE_US = 100 * MILLISECOND_US,
    FEWEST_QUEUED = 4, /* ... but one that is slow queues this many, if its clients can wait */
};

struct attempt {
    int64_t now_us;
    double *free_at_us; /* of its replica */
    bool exposed;       /* its replica is one that the trouble strikes */
    bool struck;        /* ... and the trouble is on */
};

static bool happens(struct server *server, double chance)
{
    return chance > 0 && rng_unit(&server->rng) < chance;
}

static double service_us(const struct world *world, const struct attempt *attempt)
{
    bool reduced = attempt->struck && scenario_is_in(world->scenario, SCENARIOS_SHORT_OF_CAPACITY);
    double capacity = reduced ? world_trouble_capacity(world) : world->capacity;
    return SECOND_US * (double)world->replicas / capacity;
}

static bool fails(struct server *server, const struct attempt *attempt)
{
    const struct world *world = server->world;
    double queue_us = *attempt->free_at_us - (double)attempt->now_us;
    if (world->scenario == SCENARIO_HERD) {
        return attempt->struck || queue_us >= SHORT_QUEUE_US;
    }
    if (world->scenario == SCENARIO_SHEDDING && attempt->struck &&
        queue_us >= fmax(SHORT_QUEUE_US, fmin(FEWEST_QUEUED * service_us(world, attempt),
                                              (double)world->client_timeout_us / 2))) {
        return true;
    }
    return (attempt->struck || !scenario_is_in(world->scenario, SCENARIOS_FAILING)) &&
           happens(server, world->failure_rate);
}

/* Counts one request against the limit, and returns 0; or else how long until there is room. */
static double spend(const struct world *world, struct allowance *allowance, int64_t now_us)
{
    double per_us = world_trouble_capacity(world) / (double)world->callers / SECOND_US;
    int64_t window_us = world->limit_window_us;
    bool fixed = world->limit == LIMIT_FIXED_WINDOW;
    double size = world->limit == LIMIT_EVEN ? 1 : fmax(round(per_us * (double)window_us), 1);
    if (!fixed) {
        allowance->spent -=
            fmin(allowance->spent, per_us * (double)(now_us - allowance->counted_us));
    } else if (now_us / window_us != allowance->counted_us / window_us) {
        allowance->spent = 0;
    }
    allowance->counted_us = now_us;
    double excess = allowance->spent + 1 - size;
    if (excess > 0) {
        return fixed ? (double)(window_us - now_us % window_us) : excess / per_us;
    }
    allowance->spent++;
    return 0;
}

/* Returns when the attempt's turn comes. */
static int64_t enqueue(const struct world *world, const struct attempt *attempt)
{
    double turn_us = fmax(*attempt->free_at_us, (double)attempt->now_us);
    if (world->scenario == SCENARIO_OVERLOAD && attempt->exposed &&
        world_in_trouble(world, (int64_t)turn_us)) {
        turn_us = (double)world_trouble_end_us(world);
    }
    *attempt->free_at_us = turn_us + service_us(world, attempt);
    return (int64_t)turn_us;
}

bool server_restarted(const struct server *server, int64_t then_us, int64_t now_us)
{
    const struct world *world = server->world;
    return world->scenario == SCENARIO_RESTART && then_us < world->trouble_at_us &&
           now_us >= world->trouble_at_us;
}

static int64_t draw_us(struct server *server, int64_t latency_us)
{
    return spread_us(latency_us, server->world->latency_spread, &server->rng);
}

static struct reply answer(struct server *server, const struct attempt *attempt, int caller)
{
    const struct world *world = server->world;
    struct reply reply = {.at_us = attempt->now_us + draw_us(server, world->failure_latency_us)};
    if (world->scenario == SCENARIO_RESTART && attempt->struck) {
        reply.failure = FAILURE_REFUSED;
        return reply;
    }
    if (world->scenario == SCENARIO_RATE_LIMIT && attempt->struck) {
        /* Retry-After counts whole seconds. */
        double wait_us = spend(world, &server->allowances[caller], attempt->now_us);
        reply.wait_us = (int64_t)ceil(wait_us / SECOND_US) * SECOND_US;
    }
    if (reply.wait_us > 0) {
        reply.status = (int)world->status;
    } else if (fails(server, attempt)) {
        reply.status = (int)world->status;
        reply.wait_us = world->retry_after_us;
    } else {
        bool spared = !attempt->struck && scenario_is_in(world->scenario, SCENARIOS_SLOW);
        reply.status = STATUS_OK;
        reply.at_us = enqueue(world, attempt) + draw_us(server, world->latency_us);
        reply.at_us += !spared && happens(server, world->slow_rate) ? world->slow_by_us : 0;
    }
    return reply;
}

/* A trouble that the run has no end for must not end just because the arrivals have. */
static bool is_troubled(const struct world *world, int64_t now_us)
{
    bool lasting = world->scenario == SCENARIO_RATE_LIMIT;
    return world_in_trouble(world, lasting ? time_min(now_us, world->duration_us - 1) : now_us);
}

struct reply server_receive(struct server *server, const struct client *client, int replica,
                            int64_t now_us)
{
    const struct world *world = server->world;
    if (client->audience == AUDIENCE_BYSTANDER) {
        int64_t took_us = draw_us(server, world->bystander_latency_us);
        return (struct reply){.at_us = now_us + took_us, .status = STATUS_OK};
    }
    struct attempt attempt = {
        .now_us = now_us,
        .free_at_us = &server->free_at_us[replica],
        .exposed = replica < world->bad_replicas,
    };
    attempt.struck = attempt.exposed && is_troubled(world, now_us);
    struct reply reply = answer(server, &attempt, client->caller);
    if (attempt.exposed && server_restarted(server, now_us, reply.at_us)) {
        /* The queue dies with the process. */
        *attempt.free_at_us = fmin(*attempt.free_at_us, (double)world->trouble_at_us);
        return (struct reply){.at_us = world->trouble_at_us, .failure = FAILURE_RESET};
    }
    return reply;
}
