/* What all the requests of one worker share. */
#pragma once

#include "dns/resolver.h"
#include "fleet/fleet.h"
#include "upstream/pool.h"

struct proxy {
    struct fleet *fleet; /* NULL without one */
    struct resolver *resolver;
    struct pool pool;
    struct pipe_pool pipes;
    struct list exchanges;
};

/* On the worker's own thread, like all that follows. After a failure it still needs proxy_fini. */
bool proxy_init(struct proxy *proxy, const struct config *config, struct fleet *fleet,
                struct error *error);

/* Cuts the requests that are still under way. */
void proxy_fini(struct proxy *proxy);

/* After a reload: drops cached names, and connections made under the old trust and deny lists. */
void proxy_configure(struct proxy *proxy, const struct config *config);
