/* How the upstream treats an attempt in each kind of trouble. */
#include "sim/server.h"

enum {
    STATUS_OK = 200,
    HERD_QUEUE_US = 100 * MILLISECOND_US, /* a herd's upstream sheds what would wait longer */
};

static bool happens(struct server *server, double chance)
{
    return chance > 0 && rng_unit(&server->rng) < chance;
}

static bool fails(struct server *server, int64_t now_us)
{
    const struct world *world = server->world;
    bool in_trouble = world_in_trouble(world, now_us);
    switch (world->scenario) {
    case SCENARIO_HERD:
        return in_trouble || server->free_at_us >= (double)(now_us + HERD_QUEUE_US);
    case SCENARIO_FLAKY:
    case SCENARIO_OUTAGE:
        return in_trouble && happens(server, world->failure_rate);
    default:
        return happens(server, world->failure_rate);
    }
}

static int64_t draw_latency_us(struct server *server)
{
    const struct world *world = server->world;
    double factor = 1 + world->latency_spread * (2 * rng_unit(&server->rng) - 1);
    return (int64_t)((double)world->latency_us * factor);
}

/* Returns when the attempt's turn comes. */
static int64_t enqueue(struct server *server, int64_t now_us)
{
    const struct world *world = server->world;
    double turn_us = server->free_at_us > (double)now_us ? server->free_at_us : (double)now_us;
    if (world->scenario == SCENARIO_OVERLOAD && world_in_trouble(world, (int64_t)turn_us)) {
        turn_us = (double)world_trouble_end_us(world);
    }
    server->free_at_us = turn_us + SECOND_US / world->capacity;
    return (int64_t)turn_us;
}

bool server_restarted(const struct server *server, int64_t then_us, int64_t now_us)
{
    const struct world *world = server->world;
    return world->scenario == SCENARIO_RESTART && then_us < world->trouble_at_us &&
           now_us >= world->trouble_at_us;
}

struct reply server_receive(struct server *server, int64_t now_us)
{
    const struct world *world = server->world;
    int64_t latency_us = draw_latency_us(server);
    struct reply reply = {.at_us = now_us + latency_us};
    if (world->scenario == SCENARIO_RESTART && world_in_trouble(world, now_us)) {
        reply.failure = FAILURE_REFUSED;
        return reply;
    }
    if (fails(server, now_us)) {
        reply.status = (int)world->status;
    } else {
        reply.status = STATUS_OK;
        reply.at_us = enqueue(server, now_us) + latency_us;
        reply.at_us += happens(server, world->slow_rate) ? world->slow_by_us : 0;
    }
    if (server_restarted(server, now_us, reply.at_us)) {
        /* The queue dies with the process. */
        server->free_at_us = fmin(server->free_at_us, (double)world->trouble_at_us);
        return (struct reply){.at_us = world->trouble_at_us, .failure = FAILURE_RESET};
    }
    return reply;
}
