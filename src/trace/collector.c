/* The collector's own upstream and policy, and the call that carries one batch to it. */
#include "trace/collector.h"

#include "call/identity.h"
#include "io/deadline.h"
#include "tls/context.h"

#include <stdio.h>
#include <stdlib.h>

/* A batch that is stuck this long gives way, so that the next is still sent within ten seconds. */
#define POST_LIMIT_US (8 * SECOND_US)
#define TRACES_PATH "/v1/traces"

/* ---- The collector ---- */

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
        return error_set(error, "tracing.tls: %s", cause.text);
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

/* ---- One post ---- */

static struct post *post_of(const struct stream *source)
{
    return CONTAINER_OF(source, struct post, source);
}

static enum stream_status source_peek(struct stream *source, struct str *data)
{
    *data = buffer_bytes(post_of(source)->body);
    return data->len > 0 ? STREAM_OK : STREAM_END;
}

static void source_consume(struct stream *source, size_t count)
{
    buffer_consume(&post_of(source)->body, count);
}

static bool source_can_splice(const struct stream *source)
{
    (void)source;
    return false;
}

/* Its traceparent is not sampled, so a retryd on the way, even this one, makes no spans of it. */
static struct head *make_head(struct post *post)
{
    struct traceparent unsampled = {{request_id_new(), request_id_new()}, request_id_new(), 0};
    const struct field fields[] = {
        field_make(FIELD_CONTENT_TYPE, STR("application/json")),
        field_make(FIELD_TRACEPARENT, traceparent_format(&unsampled, post->traceparent)),
        {.name = STR("User-Agent"), .value = STR("retryd/" PACKAGE_VERSION)},
    };
    struct head *head = malloc(sizeof *head + sizeof fields);
    if (head) {
        *head = (struct head){
            .method = STR("POST"),
            .target = STR(TRACES_PATH),
            .version = 11,
            .body_length = (int64_t)buffer_bytes(post->body).len,
            .present = FIELD_BIT(FIELD_CONTENT_TYPE) | FIELD_BIT(FIELD_TRACEPARENT),
            .field_count = COUNT_OF(fields),
        };
        memcpy(head->fields, fields, sizeof fields);
    }
    return head;
}

struct post *post_start(const struct collector *collector, struct call_context *context,
                        struct task *owner, struct buffer *body)
{
    static const struct stream_ops source_ops = {
        .peek = source_peek, .consume = source_consume, .can_splice_in = source_can_splice};
    struct post *post = calloc(1, sizeof *post);
    if (post) {
        post->body = body;
        post->head = make_head(post);
    }
    if (!post || !post->head) {
        buffer_release(&body);
        free(post);
        return NULL;
    }
    post->source.ops = &source_ops;
    post->ends_us = loop_now_us() + POST_LIMIT_US;
    post->request = (struct request){
        .context = context,
        .task = owner,
        .head = post->head,
        .upload = &post->upload,
        .path = post->head->target,
        .prefixed = true,
        .internal = true,
    };
    upload_init(&post->upload, &post->source, post->head, post->head->body_length,
                &context->process, owner);
    call_init(&post->call, &post->request, destination_listed(collector->route));
    task_wake(owner);
    return post;
}

/* Whether there is no more to wait for. An answer that is too long loses its connection. */
static bool read_reply(struct post *post)
{
    struct stream *body = &post->call.body;
    struct str data;
    enum stream_status status;
    while ((status = body->ops->peek(body, &data)) == STREAM_OK &&
           data.len <= sizeof post->reply - post->reply_length) {
        str_put(post->reply + post->reply_length, data);
        post->reply_length += data.len;
        body->ops->consume(body, data.len);
    }
    return status != STREAM_AGAIN || task_is_due(post->request.task, post->ends_us);
}

bool post_poll(struct post *post)
{
    struct call *call = &post->call;
    enum call_status status = call_poll(call);
    if (status == CALL_PENDING || (status == CALL_ANSWERED && !read_reply(post))) {
        return false;
    }
    if (!call->response) {
        post->cause = call_cause(call) ? call_cause(call) : "the collector did not answer";
    } else if (call->response->status / 100 != 2) {
        snprintf(post->cause_text, sizeof post->cause_text, "the collector answered %d",
                 call->response->status);
        post->cause = post->cause_text;
    }
    return true;
}

void post_hurry(struct post *post)
{
    call_on_deserted(&post->call);
}

void post_free(struct post *post)
{
    call_finish(&post->call, post->cause ? REQUEST_FAILURE : REQUEST_SUCCESS, 0);
    call_fini(&post->call);
    upload_fini(&post->upload);
    buffer_release(&post->body);
    free(post->head);
    free(post);
}
