/* Joins each configured upstream to its lasting state, its TLS context and its endpoints. */
#include "proxy/plan.h"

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

static bool add_listed(struct plan *plan, const struct upstream_config *config, const char *file,
                       struct error *error)
{
    struct listed_upstream *listed = &plan->listed[config->index];
    if (needs_tls(config)) {
        struct error cause;
        listed->tls = tls_context_new(&config->tls, &cause);
        if (!listed->tls) {
            return error_set(error, "%s:%u:%u: upstreams.%s.tls: %s", file ? file : "command line",
                             config->tls_line, config->tls_column, config->name, cause.text);
        }
    }
    listed->state = registry_pin_listed(plan->registry, config->name, &config->policy.guard);
    return (listed->state && add_replicas(listed, config, &plan->config->arena)) ||
           error_set(error, "out of memory");
}

static bool fill(struct plan *plan, const char *file, struct error *error)
{
    struct config *config = plan->config;
    plan->listed = arena_alloc(&config->arena, config->upstream_count + 1, sizeof *plan->listed);
    plan->unlisted_tls = tls_context_new_deferred();
    if (!plan->listed || !plan->unlisted_tls) {
        return error_set(error, "out of memory");
    }
    for (size_t i = 0; i < config->upstream_count; i++) {
        if (!add_listed(plan, &config->upstreams[i], file, error)) {
            return false;
        }
    }
    return true;
}

struct plan *plan_new(struct config *config, const char *file, struct registry *registry,
                      struct error *error)
{
    struct plan *plan = malloc(sizeof *plan);
    if (!plan) {
        config_free(config);
        error_set(error, "out of memory");
        return NULL;
    }
    *plan = (struct plan){
        .references = 1,
        .config = config,
        .owns_config = true,
        .registry = registry,
        .unlisted_variant = new_variant(),
    };
    if (!fill(plan, file, error)) {
        plan_release(plan);
        return NULL;
    }
    return plan;
}

void plan_activate(const struct plan *plan)
{
    const struct config *config = plan->config;
    for (size_t i = 0; i < config->upstream_count; i++) {
        upstream_configure(plan->listed[i].state, &config->upstreams[i].policy.guard);
    }
    registry_configure_unlisted(plan->registry, &config->defaults.guard);
}

struct config *plan_disown_config(struct plan *plan)
{
    plan->owns_config = false;
    return plan->config;
}

struct plan *plan_hold(struct plan *plan)
{
    atomic_fetch_add_explicit(&plan->references, 1, memory_order_relaxed);
    return plan;
}

void plan_release(struct plan *plan)
{
    if (!plan || atomic_fetch_sub(&plan->references, 1) > 1) {
        return;
    }
    for (size_t i = 0; plan->listed && i < plan->config->upstream_count; i++) {
        if (plan->listed[i].state) {
            upstream_unpin(plan->listed[i].state);
        }
        tls_context_free(plan->listed[i].tls);
    }
    registry_sweep(plan->registry);
    tls_context_free(plan->unlisted_tls);
    if (plan->owns_config) {
        config_free(plan->config);
    }
    free(plan);
}
