/* Joins each configured upstream to its lasting state, its TLS context and its routes. */
#include "proxy/snapshot.h"

#include "config/profile.h"

#include <stdlib.h>

static struct protection_settings protection_of(const struct upstream_config *config)
{
    return profile_protection(&config->policy, config->urls[0].origin.host);
}

static bool needs_tls(const struct upstream_config *config)
{
    for (size_t i = 0; i < config->url_count; i++) {
        if (config->urls[i].origin.scheme == SCHEME_HTTPS) {
            return true;
        }
    }
    return config->tls.ca_file || config->tls.cert_file;
}

static bool add_listed(struct snapshot *snapshot, const struct upstream_config *config,
                       const char *file, struct error *error)
{
    struct listed_upstream *listed = &snapshot->listed[config->index];
    if (needs_tls(config)) {
        struct error cause;
        listed->tls = tls_context_new(&config->tls, &cause);
        if (!listed->tls) {
            return error_set(error, "%s:%u:%u: upstreams.%s: %s", file ? file : "command line",
                             config->tls_line, config->tls_column, config->name, cause.text);
        }
    }
    struct protection_settings settings = protection_of(config);
    listed->state = registry_pin_listed(snapshot->registry, config->name, &settings);
    listed->replicas = listed->state ? upstream_replicas_for(listed->state, config) : NULL;
    listed->routes =
        arena_alloc(&snapshot->config->arena, config->route_count + 1, sizeof *listed->routes);
    return (listed->replicas && listed->routes) || error_set(error, "out of memory");
}

static bool fill(struct snapshot *snapshot, const char *file, struct error *error)
{
    struct config *config = snapshot->config;
    snapshot->listed =
        arena_alloc(&config->arena, config->upstream_count + 1, sizeof *snapshot->listed);
    snapshot->unlisted_tls = tls_context_new_deferred();
    bool has_parent = config->parent.secure || config->parent.plain;
    snapshot->parents = has_parent ? parents_new(&config->parent) : NULL;
    if (!snapshot->listed || !snapshot->unlisted_tls || (has_parent && !snapshot->parents)) {
        return error_set(error, "out of memory");
    }
    if (!keys_load(&snapshot->keys, config, file ? file : "command line", error)) {
        return false;
    }
    for (size_t i = 0; i < config->upstream_count; i++) {
        if (!add_listed(snapshot, &config->upstreams[i], file, error)) {
            return false;
        }
    }
    return true;
}

struct snapshot *snapshot_new(struct config *config, const char *file, struct registry *registry,
                              struct error *error)
{
    struct snapshot *snapshot = malloc(sizeof *snapshot);
    if (!snapshot) {
        config_free(config);
        error_set(error, "out of memory");
        return NULL;
    }
    *snapshot = (struct snapshot){
        .references = 1,
        .config = config,
        .owns_config = true,
        .registry = registry,
    };
    if (!fill(snapshot, file, error)) {
        snapshot_release(snapshot);
        return NULL;
    }
    return snapshot;
}

void snapshot_activate(const struct snapshot *snapshot)
{
    const struct config *config = snapshot->config;
    for (size_t i = 0; i < config->upstream_count; i++) {
        const struct listed_upstream *listed = &snapshot->listed[i];
        struct protection_settings settings = protection_of(&config->upstreams[i]);
        upstream_configure(listed->state, &settings, listed->replicas);
    }
    registry_configure_unlisted(snapshot->registry, &config->defaults);
}

struct config *snapshot_disown_config(struct snapshot *snapshot)
{
    snapshot->owns_config = false;
    return snapshot->config;
}

struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
    if (snapshot) {
        atomic_fetch_add_explicit(&snapshot->references, 1, memory_order_relaxed);
    }
    return snapshot;
}

static void release_listed(struct listed_upstream *listed, size_t route_count)
{
    for (size_t i = 0; listed->routes && i <= route_count; i++) {
        route_release(listed->routes[i].own);
        route_release(listed->routes[i].lent);
    }
    if (listed->state) {
        upstream_release(listed->state, listed->replicas);
    }
    tls_context_free(listed->tls);
}

void snapshot_release(struct snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) > 1) {
        return;
    }
    for (size_t i = 0; snapshot->listed && i < snapshot->config->upstream_count; i++) {
        release_listed(&snapshot->listed[i], snapshot->config->upstreams[i].route_count);
    }
    for (size_t i = 0; i < COUNT_OF(snapshot->unlisted); i++) {
        route_release(snapshot->unlisted[i]);
    }
    registry_sweep(snapshot->registry);
    tls_context_free(snapshot->unlisted_tls);
    parents_release(snapshot->parents);
    keys_fini(&snapshot->keys);
    if (snapshot->owns_config) {
        config_free(snapshot->config);
    }
    free(snapshot);
}

/* Two workers may copy the same route at once. The first to finish wins. */
static struct route *publish(lazy_route *place, struct route *route)
{
    struct route *first = NULL;
    if (atomic_compare_exchange_strong(place, &first, route)) {
        return route;
    }
    route_release(route);
    return first;
}

static struct route_pair *pair_of(const struct snapshot *snapshot,
                                  const struct upstream_config *config,
                                  const struct route_config *route)
{
    size_t index = route ? (size_t)(route - config->routes) : config->route_count;
    return &snapshot->listed[config->index].routes[index];
}

struct route *snapshot_listed_route(struct snapshot *snapshot, const struct upstream_config *config,
                                    const struct route_config *route)
{
    struct listed_upstream *listed = &snapshot->listed[config->index];
    lazy_route *place = &pair_of(snapshot, config, route)->own;
    struct route *known = *place;
    return known ? known
                 : publish(place, route_new_listed(config, route, listed->state, listed->replicas,
                                                   listed->tls, snapshot->parents));
}

struct route *snapshot_unlisted_route(struct snapshot *snapshot, const char *host,
                                      const struct upstream_config *lender,
                                      const struct route_config *route)
{
    const struct config *config = snapshot->config;
    const struct policy *policy = lender ? &lender->policy : &config->defaults;
    enum profile profile =
        profile_for(route ? &route->policy : policy, lender ? lender->urls[0].origin.host : host);
    lazy_route *place =
        lender ? &pair_of(snapshot, lender, route)->lent : &snapshot->unlisted[profile];
    struct route *known = *place;
    return known ? known
                 : publish(place, route_new_unlisted(policy, route, profile, &config->forward.deny,
                                                     snapshot->unlisted_tls, snapshot->parents));
}
