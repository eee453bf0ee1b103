/*
 * All that a call needs of the config: one policy, and how to reach the servers that it is for.
 * It is a copy, so a long call keeps these few hundred bytes alive after a reload, and no more.
 */
#pragma once

#include "tls/tls.h"
#include "upstream/parent.h"
#include "upstream/upstream.h"

/* One url that can be dialed. It owns nothing that it points to. */
struct endpoint {
    const struct origin *origin;
    struct str name;      /* as origin_format writes it */
    struct str authority; /* for Host */
    struct str prefix; /* the path of its url; unless it is empty, a slash follows it in memory */
    struct tls_context *tls;
    const struct cidr_list *deny; /* may be NULL */
    /*
     * Connections are shared between endpoints of one name and variant. It is 0 when the name says
     * it all, and otherwise a hash of the `tls` and `deny` that the connection was made under.
     */
    uint64_t variant;

    /* Set by endpoint_choose_parent. */
    const struct parent *parent; /* NULL when it is dialed directly */
    bool forwarded;              /* the parent is sent whole URLs, and no CONNECT */
};

/* One policy of the config, and its urls. To policy/, a route is a kind of request. */
struct route {
    atomic_int references;
    uint64_t id; /* the same after a reload that keeps the route */
    struct policy policy;
    /* A gRPC call has its own deadline and its own sign of life, so only written limits cut it. */
    int64_t grpc_total_us, grpc_idle_us;
    struct tls_context *tls;
    struct parents *parents; /* NULL without any */
    bool reads_bodies;       /* it has a rule on the body */

    /* For unlisted hosts. */
    struct cidr_list deny;
    uint64_t variant;

    /* For a listed upstream. */
    struct upstream *upstream;
    struct replica_set *replicas;
    enum protocol_choice protocol;
    bool preserve_host;
    bool rewrite_location;
    bool fallback_credentials;
    struct field_list headers;
    size_t url_count;
    struct route_url {
        struct url url;
        struct endpoint endpoint;
    } urls[];
};

/* `route` is NULL for the upstream's own policy. Both return NULL when memory is short. */
struct route *route_new_listed(const struct upstream_config *config,
                               const struct route_config *route, struct upstream *upstream,
                               struct replica_set *replicas, struct tls_context *tls,
                               struct parents *parents);
struct route *route_new_unlisted(const struct policy *policy, const struct route_config *route,
                                 enum profile profile, const struct cidr_list *deny,
                                 struct tls_context *tls, struct parents *parents);

/* Takes a url's path off the front of `path`. False when `path` lies under none of them. */
bool route_strip_url(const struct route *route, struct str *path);

struct route *route_hold(struct route *route);

/* Takes NULL. No upstream may be locked. */
void route_release(struct route *route);
