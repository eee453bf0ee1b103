/*
 * The simulated upstream: one queue, served in order at a fixed capacity. It never learns that a
 * caller has gone, so each attempt's fate is known as soon as the attempt arrives.
 */
#pragma once

#include "base/rng.h"
#include "http/failure.h"
#include "sim/world.h"

struct server {
    const struct world *world;
    struct rng rng;
    double free_at_us; /* when the queue will be empty */
};

struct reply {
    int64_t at_us;
    enum failure failure;
    int status; /* 0 with a failure */
};

/* Whether the connections open at `then_us` have been closed by `now_us`. */
bool server_restarted(const struct server *server, int64_t then_us, int64_t now_us);

/* Attempts must arrive in order of time. */
struct reply server_receive(struct server *server, int64_t now_us);
