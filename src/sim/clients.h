/* When each request arrives, and who sends it. Every row of a run meets the same ones. */
#pragma once

#include "base/rng.h"
#include "sim/world.h"

struct client {
    int64_t patience_us;
    int route, caller; /* from 0; a bystander has one of the two beyond the world's count */
    enum audience audience;
};

/* When request `index` arrives, the one before it having come at `last_us`; or else NEVER_US. */
int64_t clients_arrival_us(const struct world *world, int64_t index, int64_t last_us,
                           struct rng *rng);

struct client clients_draw(const struct world *world, struct rng *rng);
