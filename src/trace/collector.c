/* Makes an upstream and a route for the collector, under a policy of its own. */
#include "trace/collector.h"

#include "tls/context.h"

#include <stdlib.h>

/* The user's defaults are for their own upstreams, and may hold faults or an outbox. */
static void set_policy(struct policy *policy)
{
    static const int retried[] = {OUTCOME_CONNECT_FAILURE, OUTCOME_RESET, 429, 502, 503, 504};
    policy->profile = PROFILE_NONE;
    policy->retry.safe = true;
    policy->retry.max_retries = 5;
    policy->retry.restart_grace_us = 0;
    policy->retry.conditions = (struct outcome_set){0};
    for (size_t i = 0; i < COUNT_OF(retried); i++) {
        outcome_set_add(&policy->retry.conditions, retried[i]);
    }
    policy->backoff.base_us = 250 * MILLISECOND_US;
    policy->backoff.max_us = 2 * SECOND_US;
    policy->backoff.jitter = JITTER_EQUAL;
    policy->timeouts.total_us = POST_LIMIT_US;
    /* One batch at a time is no storm, and needs none of these. */
    policy->protection.budget.enabled = false;
    policy->protection.breaker.enabled = false;
    policy->protection.throttle.hold = false;
}

static bool is_local(const struct origin *origin)
{
    struct address address;
    return strcmp(origin->host, "localhost") == 0 ||
           (address_from_ip(&address, origin->host, origin->port) && address_is_loopback(&address));
}

/* A url that names the path already, as vendors give them, is not given it twice. */
static struct url base_url(struct url url)
{
    url.path.len -= str_ends_with(url.path, STR(TRACES_PATH)) ? STR(TRACES_PATH).len : 0;
    return url;
}

static bool connect_route(struct collector *collector, const struct upstream_config *own,
                          const struct parent_settings *parent, struct tls_context *tls)
{
    const struct protection_settings *settings = &own->policy.protection;
    struct upstream *upstream = collector->upstream = upstream_new(STR("otlp"), NULL, settings);
    if (!upstream) {
        return false;
    }
    upstream->protection.observer.on_change = NULL;
    bool direct = (!parent->secure && !parent->plain) || is_local(&own->urls->origin);
    struct parents *parents = direct ? NULL : parents_new(parent);
    struct replica_set *replicas = upstream_replicas_for(upstream, own);
    if (replicas && (direct || parents)) {
        upstream_configure(upstream, settings, replicas);
        collector->route = route_new_listed(own, NULL, upstream, replicas, tls, parents);
    }
    replica_set_release(replicas);
    parents_release(parents);
    return collector->route != NULL;
}

static bool copy_settings(struct collector *collector, const struct config *config)
{
    const struct address_list *servers = &config->dns_servers;
    struct address *items = calloc(servers->count + 1, sizeof *items);
    for (size_t i = 0; items && i < servers->count; i++) {
        items[i] = servers->items[i];
    }
    collector->name_servers = (struct address_list){items, servers->count};
    collector->service_name = strdup(config->tracing.service_name);
    collector->share = config->tracing.sample;
    return items && collector->service_name;
}

static bool fill(struct collector *collector, const struct config *config,
                 const struct policy *built_in, struct error *error)
{
    struct url url = base_url(config->tracing.otlp);
    struct upstream_config own = {
        .urls = &url, .url_count = 1, .headers = config->tracing.headers, .policy = *built_in};
    struct tls_context *tls = NULL;
    struct error cause;
    if (url.origin.scheme == SCHEME_HTTPS &&
        !(tls = tls_context_new(&config->tracing.tls, &cause))) {
        return error_set(error, "tracing: %s", cause.text);
    }
    set_policy(&own.policy);
    bool ready =
        copy_settings(collector, config) && connect_route(collector, &own, &config->parent, tls);
    tls_context_free(tls);
    return ready || error_set(error, "out of memory");
}

struct collector *collector_new(const struct config *config, struct error *error)
{
    struct config *built_in = config_load(&(struct config_source){0}, error);
    struct collector *collector = built_in ? calloc(1, sizeof *collector) : NULL;
    if (built_in && !collector) {
        error_set(error, "out of memory");
    }
    if (collector && !fill(collector, config, &built_in->defaults, error)) {
        collector_free(collector);
        collector = NULL;
    }
    config_free(built_in);
    return collector;
}

void collector_free(struct collector *collector)
{
    if (!collector) {
        return;
    }
    route_release(collector->route);
    if (collector->upstream) {
        upstream_free(collector->upstream);
    }
    free(collector->name_servers.items);
    free(collector->service_name);
    free(collector);
}
