/* Draws arrivals, routes, callers and patience. */
#include "sim/clients.h"

int64_t clients_arrival_us(const struct world *world, int64_t index, int64_t last_us,
                           struct rng *rng)
{
    double rate = world_total_rate(world);
    if (world->arrivals == ARRIVALS_POISSON && index > 0) {
        int64_t at_us = last_us + llround(-log1p(-rng_unit(rng)) * SECOND_US / rate);
        return at_us < world->duration_us ? at_us : NEVER_US;
    }
    if (index >= world_requests(world)) {
        return NEVER_US;
    }
    return world->scenario == SCENARIO_HERD ? 0 : (int64_t)((double)index * SECOND_US / rate);
}

struct client clients_draw(const struct world *world, struct rng *rng)
{
    struct client client = {.patience_us = world->client_timeout_us};
    client.route = (int)rng_between(rng, 0, world->routes - 1);
    client.caller = (int)rng_between(rng, 0, world->callers - 1);
    if (rng_unit(rng) < world->bystanders) {
        client.audience = AUDIENCE_BYSTANDER;
        client.patience_us = world->bystander_timeout_us;
        int64_t kind = rng_between(rng, 0, world->bystander_kinds - 1);
        if (world->bystanders_by == APART_BY_ROUTE) {
            client.route = (int)(world->routes + kind);
        } else {
            client.caller = (int)(world->callers + kind);
        }
    } else if (rng_unit(rng) < world->impatient) {
        client.audience = AUDIENCE_IMPATIENT;
        client.patience_us = world->impatient_timeout_us;
    }
    client.patience_us = spread_us(client.patience_us, world->timeout_spread, rng);
    return client;
}
