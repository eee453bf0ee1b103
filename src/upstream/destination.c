/* Lends a route and an upstream to a call, and finds the endpoint that an attempt dials. */
#include "upstream/destination.h"

#include "base/hash.h"

#include <stdlib.h>

struct destination destination_listed(struct route *route)
{
    return (struct destination){route_hold(route), route->upstream, route->replicas, NULL};
}

struct destination destination_unlisted(struct route *route, struct upstream *upstream)
{
    return (struct destination){route_hold(route), upstream, upstream->replicas, NULL};
}

struct destination destination_take_fallback(struct destination *destination)
{
    struct destination next = *destination->fallback;
    free(destination->fallback);
    destination->fallback = NULL;
    return next;
}

void destination_fini(struct destination *destination)
{
    if (destination->fallback) {
        struct destination next = destination_take_fallback(destination);
        destination_fini(&next);
    }
    if (!destination->upstream->listed) {
        upstream_unpin(destination->upstream);
    }
    route_release(destination->route);
}

struct endpoint destination_endpoint(const struct destination *destination, unsigned url)
{
    const struct route *route = destination->route;
    const struct upstream *upstream = destination->upstream;
    if (upstream->listed) {
        return route->urls[url].endpoint;
    }
    return (struct endpoint){
        .origin = &upstream->origin,
        .name = upstream->entry.key,
        .tls = upstream->origin.scheme == SCHEME_HTTPS ? route->tls : NULL,
        .deny = &route->deny,
        .variant = route->variant,
    };
}

void endpoint_choose_parent(struct endpoint *endpoint, const struct route *route, bool tunneled)
{
    if (!route->parents) {
        return;
    }
    tunneled |= endpoint->tls != NULL;
    endpoint->parent = parents_pick(route->parents, endpoint->origin, tunneled);
    if (endpoint->parent) {
        endpoint->forwarded = !tunneled;
        endpoint->variant =
            hash_combine(endpoint->variant, hash_combine(endpoint->parent->fingerprint, tunneled));
    }
}
