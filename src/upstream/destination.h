/* Where one call goes: its route, upstream and replicas, and then those of its fallbacks. */
#pragma once

#include "upstream/route.h"

struct destination {
    struct route *route;
    struct upstream *upstream;
    struct replica_set *replicas;
    struct destination *fallback; /* on the heap, or NULL */
};

/* Holds a listed upstream's route. */
struct destination destination_listed(struct route *route);

/* Holds the route, and takes over a pin of the upstream. */
struct destination destination_unlisted(struct route *route, struct upstream *upstream);
void destination_fini(struct destination *destination);

/* Moves its fallback, with the rest of the chain, out of it. */
struct destination destination_take_fallback(struct destination *destination);

struct endpoint destination_endpoint(const struct destination *destination, unsigned url);

/* `tunneled` asks for a CONNECT even where there is no TLS. The route owns the parent. */
void endpoint_choose_parent(struct endpoint *endpoint, const struct route *route, bool tunneled);
