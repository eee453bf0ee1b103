/* The target, Host and added fields of each attempt, and the verdict on each response. */
#include "proxy/heads.h"

#include <inttypes.h>
#include <stdio.h>

/* The client's own were answered by the first response, and must not meet the range request. */
#define FIELDS_CONDITIONAL                                        \
    (FIELD_BIT(FIELD_IF_MATCH) | FIELD_BIT(FIELD_IF_NONE_MATCH) | \
     FIELD_BIT(FIELD_IF_MODIFIED_SINCE) | FIELD_BIT(FIELD_IF_UNMODIFIED_SINCE))

enum {
    RANGE_SIZE = sizeof "bytes=-" + STR_COUNT_SIZE
};

int64_t heads_forwards_left(const struct head *request)
{
    int64_t left = -1;
    bool heeded =
        head_has(request, FIELD_MAX_FORWARDS) &&
        (str_equal(request->method, STR("OPTIONS")) || str_equal(request->method, STR("TRACE")));
    return heeded && str_to_count(head_value(request, FIELD_MAX_FORWARDS), &left) ? left : -1;
}

static void set_target(struct outgoing *head, const struct target *target,
                       const struct endpoint *endpoint)
{
    struct str path = target->path;
    struct str prefix = target->prefixed ? endpoint->prefix : STR("");
    head->authority = target->authority.len > 0 ? target->authority : endpoint->authority;
    /* RFC 9112, section 3.2.4: an OPTIONS with no path asks about the server itself. */
    if (str_equal(path, STR("*")) || (path.len == 0 && str_equal(head->method, STR("OPTIONS")))) {
        head->target[0] = STR("*");
        return;
    }
    head->target[0] = prefix;
    head->target[1] = str_starts_with(path, STR("/")) ? STR("") : STR("/");
    head->target[2] = path;
}

static void add_time_left(struct edits *edits, const struct retry *retry)
{
    if (retry->facts.timeout_us == NEVER_US && !retry->policy->timeouts.propagate) {
        return;
    }
    int64_t left_us = retry_time_left_us(retry, loop_now_us());
    if (left_us != NEVER_US) {
        edits_replace_count(edits, FIELD_RETRYD_TIMEOUT_MS, time_max(left_us / MILLISECOND_US, 1));
    }
}

static void add_client_address(struct edits *edits, const struct client *client,
                               char text[ADDRESS_TEXT_SIZE])
{
    struct address peer = {.length = sizeof peer.local};
    if (getpeername(client->fd, &peer.any, &peer.length) == 0) {
        edits_append(edits, FIELD_X_FORWARDED_FOR, str_from(address_format_ip(&peer, text)));
    }
}

static void add_range(struct edits *edits, const struct exchange *exchange, char text[RANGE_SIZE])
{
    snprintf(text, RANGE_SIZE, "bytes=%" PRId64 "-", exchange->download.moved);
    edits->dropped |= FIELDS_CONDITIONAL;
    edits_replace(edits, FIELD_RANGE, str_from(text));
    edits_replace(edits, FIELD_IF_RANGE, head_value(exchange->resumable, FIELD_ETAG));
}

static void add_policy_fields(struct edits *edits, const struct exchange *exchange, int number)
{
    if (number > 0) {
        edits_replace_count(edits, FIELD_RETRYD_RETRY, number);
    }
    if (exchange->key[0]) {
        edits_replace(edits, FIELD_IDEMPOTENCY_KEY, str_from(exchange->key));
    }
    add_time_left(edits, &exchange->retry);
}

enum stream_status heads_write_request(const struct exchange *exchange, struct stream *upstream,
                                       const struct endpoint *endpoint, int number)
{
    const struct head *request = exchange->request;
    char address[ADDRESS_TEXT_SIZE];
    char range[RANGE_SIZE];
    struct edits edits;
    edits_init(&edits, FIELD_BIT(FIELD_RETRYD_RETRY) | FIELD_BIT(FIELD_RETRYD_TIMEOUT_MS));
    edits_append(&edits, FIELD_VIA, intake_via(exchange->intake, request));
    add_policy_fields(&edits, exchange, number);
    int64_t forwards_left = heads_forwards_left(request);
    if (forwards_left > 0) {
        edits_replace_count(&edits, FIELD_MAX_FORWARDS, forwards_left - 1);
    }
    if (exchange->target.mapped && !exchange->client->loopback) {
        add_client_address(&edits, exchange->client, address);
    }
    if (exchange->resumable) {
        add_range(&edits, exchange, range);
    }
    struct outgoing head = {
        .source = request,
        .method = request->method,
        .body_length = request->body_length,
        .upgrade = request->upgrade,
        .last = exchange->target.policy->timeouts.pool_idle_us == 0,
    };
    set_target(&head, &exchange->target, endpoint);
    edits_apply(&edits, &head);
    return upstream->ops->write_head(upstream, &head);
}

void heads_add_verdict(struct edits *edits, const struct exchange *exchange, enum stop stop,
                       const struct head *response)
{
    const struct retry *retry = &exchange->retry;
    edits->dropped |= FIELD_BIT(FIELD_RETRYD_STOP);
    edits_replace_count(edits, FIELD_RETRYD_ATTEMPTS, retry->attempts);
    if (stop != STOP_NONE) {
        edits_replace(edits, FIELD_RETRYD_STOP, str_from(stop_name(stop)));
    }
    if (stop == STOP_BUDGET || (stop == STOP_MAX_RETRIES && retry->retries > 0)) {
        edits_replace(edits, FIELD_X_SHOULD_RETRY, STR("false"));
        if (response && head_has(response, FIELD_STRIPE_SHOULD_RETRY)) {
            edits_replace(edits, FIELD_STRIPE_SHOULD_RETRY, STR("false"));
        }
    }
    if (retry->in_doubt) {
        edits_replace(edits, FIELD_RETRYD_IN_DOUBT, STR("true"));
    }
    if (exchange->key[0]) {
        edits_replace(edits, FIELD_IDEMPOTENCY_KEY, str_from(exchange->key));
    }
}

static enum stream_status write_to_client(const struct exchange *exchange,
                                          const struct head *response, struct edits *edits,
                                          bool last)
{
    struct outgoing head = {
        .source = response,
        .status = response ? response->status : 200,
        .reason = response ? response->reason : STR("Connection established"),
        .body_length = response ? response->body_length : BODY_NONE,
        .upgrade = response && response->status == 101,
        .last = last,
    };
    if (response) {
        edits_append(edits, FIELD_VIA, intake_via(exchange->intake, response));
    }
    edits_apply(edits, &head);
    return exchange->stream->ops->write_head(exchange->stream, &head);
}

enum stream_status heads_write_interim(const struct exchange *exchange, const struct head *response)
{
    struct edits edits;
    edits_init(&edits, 0);
    return write_to_client(exchange, response, &edits, false);
}

enum stream_status heads_write_response(const struct exchange *exchange,
                                        const struct head *response, bool last)
{
    struct edits edits;
    edits_init(&edits, 0);
    heads_add_verdict(&edits, exchange, exchange->retry.stop, response);
    /* RFC 9110, section 6.6.1, asks this of whoever forwards a response. */
    if (response && response->status >= 200 && !head_has(response, FIELD_DATE)) {
        edits_append(&edits, FIELD_DATE, reply_date());
    }
    return write_to_client(exchange, response, &edits, last);
}
