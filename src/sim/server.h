/*
 * The simulated upstream: each replica has one queue, served in order at a fixed capacity. It never
 * learns that a caller has gone, so each attempt's fate is known as soon as the attempt arrives.
 */
#pragma once

#include "http/failure.h"
#include "sim/clients.h"

/* What one caller may still send under the rate limit. */
struct allowance {
    double spent;
    int64_t counted_us;
};

/* All zeros but for `world` is a server at rest. */
struct server {
    const struct world *world;
    struct rng rng;
    double free_at_us[WORLD_MAX_REPLICAS]; /* when each queue will be empty */
    struct allowance allowances[WORLD_MAX_CALLERS];
};

struct reply {
    int64_t at_us;
    int64_t wait_us; /* that it names; 0 for none */
    enum failure failure;
    int status; /* 0 with a failure */
};

/* Whether the connections open at `then_us` have been closed by `now_us`. */
bool server_restarted(const struct server *server, int64_t then_us, int64_t now_us);

/* Attempts must arrive in order of time. */
struct reply server_receive(struct server *server, const struct client *client, int replica,
                            int64_t now_us);
