/* Copies a route out of the config into one allocation. */
#include "upstream/route.h"

#include "base/hash.h"
#include "config/options.h"
#include "config/profile.h"
#include "policy/rule.h"
#include "tls/context.h"

#include <stdlib.h>

/* A route is laid out twice: once with no memory, to learn its size, and then for real. */
struct layout {
    char *memory;
    size_t size;
};

static char *reserve(struct layout *layout, size_t size)
{
    char *room = layout->memory ? layout->memory + layout->size : NULL;
    layout->size += (size + 7) & ~(size_t)7;
    return room;
}

static void *place(struct layout *layout, const void *data, size_t size)
{
    char *copy = reserve(layout, size);
    return copy && size > 0 ? memcpy(copy, data, size) : copy;
}

static struct str place_text(struct layout *layout, struct str text)
{
    return (struct str){place(layout, text.ptr, text.len), text.len};
}

static struct name_list place_names(struct layout *layout, struct name_list names)
{
    struct str *items = place(layout, names.items, names.count * sizeof *items);
    for (size_t i = 0; i < names.count; i++) {
        struct str name = place_text(layout, names.items[i]);
        if (items) {
            items[i] = name;
        }
    }
    return (struct name_list){items, names.count};
}

static struct field_list place_fields(struct layout *layout, struct field_list fields)
{
    struct field *items = place(layout, fields.items, fields.count * sizeof *items);
    for (size_t i = 0; i < fields.count; i++) {
        struct field field = fields.items[i];
        field.name = place_text(layout, field.name);
        field.value = place_text(layout, field.value);
        if (items) {
            items[i] = field;
        }
    }
    return (struct field_list){items, fields.count};
}

static struct rule_list place_rules(struct layout *layout, struct rule_list rules)
{
    struct rule *items = place(layout, rules.items, rules.count * sizeof *items);
    for (size_t i = 0; i < rules.count; i++) {
        struct rule rule = rules.items[i];
        struct name_list *lists[] = {&rule.body, &rule.after, &rule.methods, &rule.path_suffix,
                                     &rule.query};
        for (size_t j = 0; j < COUNT_OF(lists); j++) {
            *lists[j] = place_names(layout, *lists[j]);
        }
        rule.header = place_fields(layout, rule.header);
        if (items) {
            items[i] = rule;
        }
    }
    return (struct rule_list){items, rules.count};
}

/* A profile's rules last as long as the process, so they need no copy. */
static void place_retry_settings(struct layout *layout, struct retry_settings *retry)
{
    retry->methods = place_names(layout, retry->methods);
    retry->safe_suffixes = place_names(layout, retry->safe_suffixes);
    retry->attempt_header = place_text(layout, retry->attempt_header);
    retry->rules = place_rules(layout, retry->rules);
}

static struct str place_prefix(struct layout *layout, struct str prefix)
{
    char *copy = reserve(layout, prefix.len + 1);
    if (copy) {
        *str_put(copy, prefix) = '/';
    }
    return (struct str){copy, prefix.len};
}

static void place_url(struct layout *layout, struct route *route, size_t index, struct url url)
{
    char text[ORIGIN_TEXT_SIZE];
    struct str name = place_text(layout, origin_format(&url.origin, text));
    url.authority = place_text(layout, url.authority);
    url.path = place_prefix(layout, url.path);
    if (!route) {
        return;
    }
    struct route_url *own = &route->urls[index];
    struct tls_context *tls = url.origin.scheme == SCHEME_HTTPS ? route->tls : NULL;
    own->url = url;
    own->endpoint = (struct endpoint){
        .origin = &own->url.origin,
        .name = name,
        .authority = url.authority,
        .prefix = url.path,
        .tls = tls,
        .variant = tls ? tls_context_fingerprint(tls) : 0,
    };
}

/* `model` still points into the config. Returns NULL when the layout has no memory. */
static struct route *lay_out(struct layout *layout, struct route model, const struct url *urls)
{
    struct route *route = (struct route *)layout->memory;
    layout->size = sizeof *route + model.url_count * sizeof *route->urls;
    place_retry_settings(layout, &model.policy.retry);
    model.policy.outbox.secrets = place_names(layout, model.policy.outbox.secrets);
    model.headers = place_fields(layout, model.headers);
    model.deny.items = place(layout, model.deny.items, model.deny.count * sizeof *model.deny.items);
    if (route) {
        *route = model;
    }
    for (size_t i = 0; i < model.url_count; i++) {
        place_url(layout, route, i, urls[i]);
    }
    return route;
}

static int64_t if_written(const struct policy *policy, const int64_t *timeout_us)
{
    size_t offset = (size_t)((const char *)timeout_us - (const char *)policy);
    return policy->written & policy_key_bit(offset) ? *timeout_us : NEVER_US;
}

static struct route *route_new(struct route model, const struct url *urls)
{
    struct layout layout = {0};
    model.grpc_total_us = if_written(&model.policy, &model.policy.timeouts.total_us);
    model.grpc_idle_us = if_written(&model.policy, &model.policy.timeouts.idle_us);
    model.reads_bodies = rules_read_bodies(&model.policy.retry);
    lay_out(&layout, model, urls);
    layout.memory = malloc(layout.size);
    if (!layout.memory) {
        return NULL;
    }
    if (model.tls) {
        tls_context_hold(model.tls);
    }
    parents_hold(model.parents);
    return route_hold(lay_out(&layout, model, urls));
}

static uint64_t id_of(const struct route_config *route)
{
    uint64_t id = hash_bytes(1, route->path_prefix);
    for (size_t i = 0; i < route->methods.count; i++) {
        id = hash_bytes(id, route->methods.items[i]);
    }
    return id;
}

struct route *route_new_listed(const struct upstream_config *config,
                               const struct route_config *route, struct upstream *upstream,
                               struct replica_set *replicas, struct tls_context *tls,
                               struct parents *parents)
{
    const struct policy *policy = route ? &route->policy : &config->policy;
    struct route model = {
        .id = route ? id_of(route) : 0,
        .policy = profile_apply_at(policy, config->urls[0].origin.host),
        .tls = tls,
        .parents = parents,
        .upstream = upstream,
        .replicas = replicas,
        .protocol = config->protocol,
        .preserve_host = config->preserve_host,
        .fallback_credentials = config->fallback_credentials,
        .headers = config->headers,
        .rewrite_location = config->rewrite_location,
        .url_count = config->url_count,
    };
    struct route *copy = route_new(model, config->urls);
    if (copy) {
        upstream_hold(upstream, replicas);
    }
    return copy;
}

struct route *route_new_unlisted(const struct policy *policy, const struct route_config *route,
                                 enum profile profile, const struct cidr_list *deny,
                                 struct tls_context *tls, struct parents *parents)
{
    struct str ranges = {(const char *)deny->items, deny->count * sizeof *deny->items};
    struct route model = {
        .id = route ? id_of(route) : 0,
        .policy = profile_apply(route ? &route->policy : policy, profile),
        .preserve_host = true,
        .tls = tls,
        .parents = parents,
        .deny = *deny,
        .variant = hash_bytes(tls_context_fingerprint(tls), ranges) | 1,
    };
    return route_new(model, NULL);
}

bool route_strip_url(const struct route *route, struct str *path)
{
    for (size_t i = 0; i < route->url_count; i++) {
        struct str prefix = route->urls[i].url.path;
        if (str_starts_with(*path, prefix) &&
            (path->len == prefix.len || strchr("/?", path->ptr[prefix.len]))) {
            *path = str_skip(*path, prefix.len);
            return true;
        }
    }
    return false;
}

struct route *route_hold(struct route *route)
{
    atomic_fetch_add_explicit(&route->references, 1, memory_order_relaxed);
    return route;
}

void route_release(struct route *route)
{
    if (!route || atomic_fetch_sub(&route->references, 1) > 1) {
        return;
    }
    if (route->upstream) {
        upstream_release(route->upstream, route->replicas);
    }
    tls_context_free(route->tls);
    parents_release(route->parents);
    free(route);
}
