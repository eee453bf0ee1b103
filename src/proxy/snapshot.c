/* Joins each configured upstream to its lasting state, its TLS context and its endpoints. */
#include "proxy/snapshot.h"

#include <stdlib.h>

static uint64_t new_variant(void)
{
    static atomic_uint_fast64_t last;
    return atomic_fetch_add(&last, 1) + 1;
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

static bool add_replicas(struct listed_upstream *listed, const struct upstream_config *config,
                         struct arena *arena)
{
    listed->replicas = arena_alloc(arena, config->url_count, sizeof *listed->replicas);
    for (size_t i = 0; listed->replicas && i < config->url_count; i++) {
        const struct url *url = &config->urls[i];
        bool secure = url->origin.scheme == SCHEME_HTTPS;
        char text[ORIGIN_TEXT_SIZE];
        struct str name = origin_format(&url->origin, text);
        name.ptr = arena_copy(arena, name);
        if (!name.ptr) {
            return false;
        }
        listed->replicas[i] = (struct endpoint){
            .origin = &url->origin,
            .name = name,
            .authority = url->authority,
            .prefix = url->path,
            .tls = secure ? listed->tls : NULL,
            .variant = secure ? new_variant() : 0,
        };
    }
    return listed->replicas != NULL;
}

static bool add_listed(struct snapshot *snapshot, const struct upstream_config *config,
                       const char *file, struct error *error)
{
    struct listed_upstream *listed = &snapshot->listed[config->index];
    if (needs_tls(config)) {
        struct error cause;
        listed->tls = tls_context_new(&config->tls, &cause);
        if (!listed->tls) {
            return error_set(error, "%s:%u:%u: upstreams.%s.tls: %s", file ? file : "command line",
                             config->tls_line, config->tls_column, config->name, cause.text);
        }
    }
    listed->state =
        registry_pin_listed(snapshot->registry, config->name, &config->policy.protection);
    return (listed->state && add_replicas(listed, config, &snapshot->config->arena)) ||
           error_set(error, "out of memory");
}

static bool fill(struct snapshot *snapshot, const char *file, struct error *error)
{
    struct config *config = snapshot->config;
    snapshot->listed =
        arena_alloc(&config->arena, config->upstream_count + 1, sizeof *snapshot->listed);
    snapshot->unlisted_tls = tls_context_new_deferred();
    if (!snapshot->listed || !snapshot->unlisted_tls) {
        return error_set(error, "out of memory");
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
        .unlisted_variant = new_variant(),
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
        upstream_configure(snapshot->listed[i].state, &config->upstreams[i].policy.protection);
    }
    registry_configure_unlisted(snapshot->registry, &config->defaults.protection);
}

struct config *snapshot_disown_config(struct snapshot *snapshot)
{
    snapshot->owns_config = false;
    return snapshot->config;
}

struct snapshot *snapshot_hold(struct snapshot *snapshot)
{
    atomic_fetch_add_explicit(&snapshot->references, 1, memory_order_relaxed);
    return snapshot;
}

void snapshot_release(struct snapshot *snapshot)
{
    if (!snapshot || atomic_fetch_sub(&snapshot->references, 1) > 1) {
        return;
    }
    for (size_t i = 0; snapshot->listed && i < snapshot->config->upstream_count; i++) {
        if (snapshot->listed[i].state) {
            upstream_unpin(snapshot->listed[i].state);
        }
        tls_context_free(snapshot->listed[i].tls);
    }
    registry_sweep(snapshot->registry);
    tls_context_free(snapshot->unlisted_tls);
    if (snapshot->owns_config) {
        config_free(snapshot->config);
    }
    free(snapshot);
}
