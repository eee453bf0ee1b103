/* A configuration made ready to serve. Listeners hold it; a request holds only its own route. */
#pragma once

#include "config/config.h"
#include "proxy/keys.h"
#include "upstream/registry.h"
#include "upstream/route.h"

/* Routes are copied out of the config at their first use, by whichever worker comes first. */
typedef _Atomic(struct route *) lazy_route;

struct listed_upstream {
    struct upstream *state;
    struct replica_set *replicas;
    struct tls_context *tls;
    struct route_pair {
        lazy_route own;
        lazy_route lent; /* to a tunnel whose host it matches, but is not one of its urls */
    } * routes;          /* in the order of the config's, and then the upstream's own policy */
};

struct snapshot {
    atomic_int references;
    struct config *config;
    bool owns_config;
    struct registry *registry;
    struct listed_upstream *listed; /* in the order of config->upstreams */
    struct keys keys;
    struct parents *parents; /* NULL without any */
    struct tls_context *unlisted_tls;
    lazy_route unlisted[PROFILE_COUNT];
};

/*
 * Reads the TLS files, and changes nothing that a request can see. Takes over `config`. `file` is
 * where that came from, or NULL.
 */
struct snapshot *snapshot_new(struct config *config, const char *file, struct registry *registry,
                              struct error *error);

/* Gives each upstream this snapshot's replicas, and its settings for budget, breaker and limits. */
void snapshot_activate(const struct snapshot *snapshot);

/* The caller takes the config over, and frees it after the snapshot has gone. */
struct config *snapshot_disown_config(struct snapshot *snapshot);

/* Both take NULL. */
struct snapshot *snapshot_hold(struct snapshot *snapshot);
void snapshot_release(struct snapshot *snapshot);

/* These last as long as the snapshot, and are NULL when memory is short. `route` may be NULL. */
struct route *snapshot_listed_route(struct snapshot *snapshot, const struct upstream_config *config,
                                    const struct route_config *route);

/* For an unlisted host: under the defaults, or under the policy of `lender` or its `route`. */
struct route *snapshot_unlisted_route(struct snapshot *snapshot, const char *host,
                                      const struct upstream_config *lender,
                                      const struct route_config *route);
