/* Walks a config, and warns of settings that are valid one by one and defeat each other. */
#include "config/config.h"

#include "base/units.h"
#include "config/policy_checks.h"
#include "config/profile.h"
#include "config/route.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>

#define SIZE(bytes) units_format_size(bytes, (char[UNITS_TEXT_SIZE]){0})

enum {
    OTLP_GRPC_PORT = 4317
};

struct review {
    const struct config *config;
    void (*report)(const char *line, void *context);
    void *context;
    struct error scope; /* the key of what is under review */
};

__attribute__((format(printf, 2, 3))) static void warn(const struct review *review,
                                                       const char *format, ...)
{
    struct error line;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line.text, sizeof line.text, format, arguments);
    va_end(arguments);
    error_set(&line, "%s: %s", review->scope.text, line.text);
    review->report(line.text, review->context);
}

static void review_body(const struct review *review, int64_t max_body)
{
    const struct process_settings *process = &review->config->process;
    int64_t room = process->replay_memory + process->replay_disk;
    if (max_body > room) {
        warn(review,
             "retry.max_body (%s) is above process.replay_memory and process.replay_disk "
             "together (%s), so a body that large is sent only once",
             SIZE(max_body), SIZE(room));
    }
}

/* The policy that requests get. With no upstream, it is that of a host which no profile names. */
static struct policy with_profile(const struct policy *policy,
                                  const struct upstream_config *upstream)
{
    return profile_apply_at(policy, upstream ? upstream->urls[0].origin.host : "");
}

/* A mistake that is merely inherited has been reported where it was made. */
static void review_policy(const struct review *review, const struct policy *policy,
                          const struct policy *inherited)
{
    for (size_t i = 0; policy_checks[i]; i++) {
        struct error cause;
        struct error old = {""};
        if (policy_checks[i](policy, &cause)) {
            continue;
        }
        if (inherited) {
            policy_checks[i](inherited, &old);
        }
        if (strcmp(cause.text, old.text) != 0) {
            warn(review, "%s", cause.text);
        }
    }
    if (!inherited || inherited->retry.max_body != policy->retry.max_body) {
        review_body(review, policy->retry.max_body);
    }
}

/* Any request that a route matches is matched by whatever matches the route's bare prefix. */
static bool is_reachable(const struct upstream_config *upstream, const struct route_config *route)
{
    struct str shortest = route->path_prefix.len > 0 ? route->path_prefix : STR("*");
    for (size_t i = 0; i < route->methods.count; i++) {
        if (route_path(upstream, route->methods.items[i], shortest) == route) {
            return true;
        }
    }
    return route->methods.count == 0 && route_path(upstream, STR(""), shortest) == route;
}

static void review_route(const struct review *review, const struct upstream_config *upstream,
                         const struct route_config *route, const struct policy *inherited)
{
    if (!is_reachable(upstream, route)) {
        warn(review, "the route is unreachable: earlier ones match all that it does");
    }
    if (memchr(route->path_prefix.ptr, '*', route->path_prefix.len)) {
        warn(review, "a * in path_prefix is no wildcard: it matches only a *");
    }
    struct policy policy = with_profile(&route->policy, upstream);
    review_policy(review, &policy, inherited);
}

static bool has_any_key(const struct tls_settings *tls)
{
    return tls->ca_file || tls->cert_file || tls->server_name;
}

static void review_urls(const struct review *review, const struct upstream_config *upstream)
{
    size_t secure = 0;
    for (size_t i = 0; i < upstream->url_count; i++) {
        const struct origin *origin = &upstream->urls[i].origin;
        const struct listener_config *listener = route_listener(review->config, origin);
        if (listener && listener->upstream == upstream) {
            warn(review, "url is its own listener, %s, so every request loops", listener->name);
        }
        secure += origin->scheme == SCHEME_HTTPS;
    }
    if (secure == 0 && has_any_key(&upstream->tls)) {
        warn(review, "tls has no effect, because the url is not https://");
    }
    if (secure > 0 && secure < upstream->url_count) {
        warn(review, "only some replicas in url are https://, so some requests go unencrypted");
    }
}

/* A forward request finds its upstream by host and port, whatever its path. */
static void review_shared_origin(const struct review *review,
                                 const struct upstream_config *upstream)
{
    for (size_t i = 0; i < upstream->url_count; i++) {
        const struct origin *origin = &upstream->urls[i].origin;
        const struct upstream_config *owner =
            origin->scheme == SCHEME_UNIX ? NULL : route_host(review->config, origin).upstream;
        if (owner && owner != upstream && owner->headers.count + upstream->headers.count > 0 &&
            route_has_forward_listener(review->config)) {
            char text[ORIGIN_TEXT_SIZE];
            origin_format(origin, text);
            warn(review,
                 "forward requests for %s all go to the upstream \"%s\", whose headers are not "
                 "this one's",
                 text, owner->name);
            return;
        }
    }
}

static void review_upstream(struct review *review, const struct upstream_config *upstream,
                            const struct policy *defaults)
{
    struct policy policy = with_profile(&upstream->policy, upstream);
    error_set(&review->scope, "upstreams.%s", upstream->name);
    review_urls(review, upstream);
    review_shared_origin(review, upstream);
    if (upstream->empty_variable) {
        warn(review, "headers uses %s, which is empty", upstream->empty_variable);
    }
    review_policy(review, &policy, defaults);
    for (size_t i = 0; i < upstream->route_count; i++) {
        error_set(&review->scope, "upstreams.%s.routes[%zu]", upstream->name, i);
        review_route(review, upstream, &upstream->routes[i], &policy);
    }
}

static void review_key_file(const struct review *review, const char *path)
{
    struct stat status;
    if (path && stat(path, &status) == 0 && (status.st_mode & S_IROTH)) {
        warn(review, "key_file can be read by every user; give it mode 600");
    }
}

static void review_intercept(const struct review *review,
                             const struct intercept_settings *intercept)
{
    const struct config *config = review->config;
    if (intercept->authority) {
        return;
    }
    if (intercept->hosts.count == 0 && (intercept->cert_file || intercept->except.count > 0)) {
        warn(review, "hosts is empty, so nothing is intercepted");
    }
    review_key_file(review, intercept->key_file);
    for (size_t i = 0; intercept->hosts.count > 0 && i < config->listener_count; i++) {
        if (config->listeners[i].tls.cert_file && !config->listeners[i].upstream) {
            warn(review, "listeners[%zu] speaks TLS, so its tunnels are not intercepted", i);
        }
    }
}

static void review_parent(const struct review *review, const struct parent_settings *parent)
{
    const struct forward_settings *forward = &review->config->forward;
    bool used = parent->secure || parent->plain;
    if (used && forward->allow_unlisted && forward->deny.count > 0) {
        warn(review, "only the parent resolves names, so forward.deny can refuse only a host "
                     "that is written as an address");
    }
}

static void review_listener(const struct review *review, const struct listener_config *listener)
{
    if (listener->name && listener->allow_clients.count == 0 &&
        listener->address.any.sa_family != AF_UNIX) {
        warn(review, "allow_clients is empty, so every client is refused");
    }
    review_key_file(review, listener->tls.key_file);
}

static bool has_a_budget(const struct config *config)
{
    bool any = config->forward.allow_unlisted && config->defaults.protection.budget.enabled;
    for (size_t i = 0; i < config->upstream_count; i++) {
        any |= config->upstreams[i].policy.protection.budget.enabled;
    }
    return any;
}

static void review_fleet(const struct review *review, const struct fleet_settings *fleet)
{
    if (!fleet->enabled && strcmp(fleet->name, DEFAULT_FLEET_NAME) != 0) {
        warn(review, "name has no effect without redis, so budgets are not shared");
    }
    if (!fleet->secure && has_any_key(&fleet->tls)) {
        warn(review, "tls has no effect, because redis is not rediss://");
    }
    if (fleet->enabled && !has_a_budget(review->config)) {
        warn(review, "budget.enabled is false everywhere, so there is no budget to share");
    }
}

static void review_tracing(const struct review *review, const struct tracing_settings *tracing)
{
    if (tracing->written && !tracing_is_on(tracing)) {
        warn(review, "otlp is not set, so nothing is traced");
    } else if (tracing->otlp.origin.scheme != SCHEME_HTTPS && has_any_key(&tracing->tls)) {
        warn(review, "tls has no effect, because otlp is not https://");
    }
    if (tracing->otlp.origin.port == OTLP_GRPC_PORT) {
        warn(review, "port 4317 usually takes only gRPC; retryd sends OTLP/HTTP, for port 4318");
    }
}

void config_warn(const struct config *config, void (*report)(const char *line, void *context),
                 void *context)
{
    struct review review = {config, report, context, {"defaults"}};
    struct policy defaults = with_profile(&config->defaults, NULL);
    review_policy(&review, &defaults, NULL);
    if (defaults.outbox.mode != OUTBOX_OFF && defaults.outbox.secrets.count > 0 &&
        route_serves_unlisted(config)) {
        warn(&review, "every unlisted host shares one outbox.secret, so each can forge a webhook "
                      "to the others");
    }
    for (size_t i = 0; i < config->upstream_count; i++) {
        review_upstream(&review, &config->upstreams[i], &defaults);
    }
    for (size_t i = 0; i < config->listener_count; i++) {
        error_set(&review.scope, "listeners[%zu]", i);
        review_listener(&review, &config->listeners[i]);
    }
    error_set(&review.scope, "admin");
    review_listener(&review, &config->admin);
    error_set(&review.scope, "forward.intercept");
    review_intercept(&review, &config->forward.intercept);
    error_set(&review.scope, "parent");
    review_parent(&review, &config->parent);
    error_set(&review.scope, "fleet");
    review_fleet(&review, &config->fleet);
    error_set(&review.scope, "tracing");
    review_tracing(&review, &config->tracing);
    if (!config->forward.allow_unlisted && config->upstream_count == 0) {
        error_set(&review.scope, "forward");
        warn(&review, "unlisted is deny and there are no upstreams, so every request is refused");
    }
}
