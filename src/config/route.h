/* Finds the upstream and the policy for a request, in time that does not grow with the config. */
#pragma once

#include "config/config.h"

struct host_match {
    const struct upstream_config *upstream; /* NULL: unlisted */
    bool prefixed; /* matched through `hosts`, so the url's path goes before the request's */
};

struct host_match route_host(const struct config *config, const struct origin *origin);

/* A CONNECT dials what it names, so only the host and port of a url, or `hosts`, lend a policy. */
const struct upstream_config *route_tunnel(const struct config *config,
                                           const struct origin *origin);

/* The first route that matches, or NULL. `target` is the client's path, perhaps with a query. */
const struct route_config *route_path(const struct upstream_config *upstream, struct str method,
                                      struct str target);

/* The upstream of that name, or NULL. */
const struct upstream_config *route_name(const struct config *config, const char *name);

/* The listener that a connection to `origin` reaches, or NULL. Knows no name but localhost. */
const struct listener_config *route_listener(const struct config *config,
                                             const struct origin *origin);

bool route_has_forward_listener(const struct config *config);

/* Whether a request can go to a host that belongs to no upstream. */
bool route_serves_unlisted(const struct config *config);

/* The rest serves the loader. */

/* Returns the entry's owner, who may be an earlier claimant; NULL when memory is short. */
const struct upstream_config *
route_claim_host(struct config *config, const struct upstream_config *upstream, struct str entry);

/* Indexes the name, urls and routes. False when memory is short. */
bool route_add_upstream(struct config *config, struct upstream_config *upstream);
void route_fini(struct config *config);
