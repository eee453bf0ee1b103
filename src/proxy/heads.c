/* Via and its like on the way in; the report of the call, and redirects, on the way out. */
#include "proxy/heads.h"

#include "call/identity.h"
#include "http/location.h"
#include "proxy/reply.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

void via_init(struct via *via, uint32_t mark)
{
    snprintf(via->text[0], VIA_SIZE, "1.0 retryd-%08" PRIx32, mark);
    snprintf(via->text[1], VIA_SIZE, "1.1 retryd-%08" PRIx32, mark);
    snprintf(via->text[2], VIA_SIZE, "2.0 retryd-%08" PRIx32, mark);
}

static struct str via_for(const struct via *via, const struct head *received)
{
    return (struct str){via->text[(received->version > 10) + (received->version > 11)],
                        VIA_SIZE - 1};
}

bool via_is_in(const struct via *via, const struct head *request)
{
    if (!head_has(request, FIELD_VIA)) {
        return false;
    }
    struct str name = str_skip(via_for(via, request), STR("1.1 ").len);
    struct elements hops = head_elements(request, FIELD_VIA);
    struct str hop;
    while (elements_next(&hops, &hop)) {
        if (memmem(hop.ptr, hop.len, name.ptr, name.len)) {
            return true;
        }
    }
    return false;
}

int64_t heads_forwards_left(const struct head *request)
{
    int64_t left = -1;
    bool heeded =
        head_has(request, FIELD_MAX_FORWARDS) &&
        (str_equal(request->method, STR("OPTIONS")) || str_equal(request->method, STR("TRACE")));
    return heeded && str_to_count(head_value(request, FIELD_MAX_FORWARDS), &left) ? left : -1;
}

static void add_client_address(struct edits *edits, const struct client *client)
{
    struct address peer = {.length = sizeof peer.local};
    if (getpeername(client->fd, &peer.any, &peer.length) == 0) {
        edits_append(edits, FIELD_X_FORWARDED_FOR,
                     str_from(address_format_ip(&peer, edits->address)));
    }
}

void heads_edit_request(const struct downstream *downstream, const struct head *request,
                        struct edits *edits)
{
    edits_append(edits, FIELD_VIA, via_for(downstream->via, request));
    int64_t forwards_left = heads_forwards_left(request);
    if (forwards_left > 0) {
        edits_replace_count(edits, FIELD_MAX_FORWARDS, forwards_left - 1);
    }
    if (downstream->mapped && !downstream->client->loopback) {
        add_client_address(edits, downstream->client);
    }
}

void heads_add_stop(struct edits *edits, enum stop stop)
{
    if (stop != STOP_NONE) {
        edits_replace(edits, FIELD_RETRYD_STOP, str_from(stop_name(stop)));
    }
}

void heads_forbid_retry(struct edits *edits, bool grpc)
{
    if (grpc) {
        edits_replace(edits, FIELD_GRPC_RETRY_PUSHBACK_MS, STR("-1"));
    } else {
        edits_replace(edits, FIELD_X_SHOULD_RETRY, STR("false"));
        edits_replace(edits, FIELD_STRIPE_SHOULD_RETRY, STR("false"));
    }
}

/* An SDK's own retry would multiply the load, be of no use, or run a write for a second time. */
static bool forbids_client_retry(const struct retry *retry, enum stop stop)
{
    return stop == STOP_BUDGET || (stop == STOP_MAX_RETRIES && retry->retries > 0) ||
           (stop == STOP_TOLD_NOT_TO && retry->last.ruled) ||
           (stop != STOP_NONE && retry->in_doubt && !request_is_repeatable(&retry->facts)) ||
           (retry->facts.grpc && retry->in_doubt && !retry->succeeded);
}

void heads_add_report(struct edits *edits, const struct call *call, enum stop stop)
{
    const struct retry *retry = &call->state.retry;
    const char *key = call->state.additions.key;
    edits->dropped |= FIELD_BIT(FIELD_RETRYD_STOP);
    edits_replace_count(edits, FIELD_RETRYD_ATTEMPTS, call_attempts(call));
    if (call->fell_back) {
        edits_replace(edits, FIELD_RETRYD_UPSTREAM,
                      str_from(call->state.destination.upstream->name));
    }
    heads_add_stop(edits, stop);
    if (forbids_client_retry(retry, stop)) {
        heads_forbid_retry(edits, retry->facts.grpc);
    }
    if (retry->in_doubt) {
        edits_replace(edits, FIELD_RETRYD_IN_DOUBT, STR("true"));
    }
    if (retry->last.fault) {
        edits_replace(edits, FIELD_RETRYD_FAULT, STR("true"));
    }
    if (key[0]) {
        edits_replace(edits, FIELD_IDEMPOTENCY_KEY, str_from(key));
    }
}

/* A whole URL stays whole, since some clients fetch a 201's Location without resolving it. */
static char *spell_location(struct str old, struct str rest, const char *scheme, struct str host)
{
    bool whole = host.len > 0 && (old.ptr[0] != '/' || str_starts_with(old, STR("//")));
    char *text = NULL;
    int length =
        asprintf(&text, "%s%.*s%s%.*s", whole ? scheme : "", whole ? (int)host.len : 0,
                 whole ? host.ptr : "", str_starts_with(rest, STR("/")) ? "" : "/", STR_ARGS(rest));
    return length < 0 ? NULL : text;
}

/* The caller frees it. NULL when the response's own stays. */
static char *own_location(const struct call *call, const struct client *client)
{
    const struct route *route = call->state.destination.route;
    struct str location = head_value(call->response, FIELD_LOCATION);
    struct str host = head_value(call->state.request->head, FIELD_HOST);
    struct str rest;
    /* The listener leads to the first upstream, which knows nothing of a fallback's resources. */
    for (size_t i = 0; route->rewrite_location && !call->fell_back && i < route->url_count; i++) {
        /* A path alone is relative to the url that answered, so that one is tried first. */
        const struct url *url = &route->urls[(call->serving->url + i) % route->url_count].url;
        if (location_rewrite(location, url, &rest)) {
            return spell_location(location, rest, client->secure ? "https://" : "http://", host);
        }
    }
    return NULL;
}

static enum stream_status write_to_client(const struct downstream *downstream,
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
        edits_append(edits, FIELD_VIA, via_for(downstream->via, response));
    }
    edits_apply(edits, &head);
    return downstream->stream->ops->write_head(downstream->stream, &head);
}

enum stream_status heads_write_interim(const struct downstream *downstream,
                                       const struct head *response)
{
    struct edits edits;
    edits_init(&edits, FIELD_BIT(FIELD_RETRYD_REQUEST_ID));
    return write_to_client(downstream, response, &edits, false);
}

enum stream_status heads_write_established(const struct downstream *downstream)
{
    struct edits edits;
    edits_init(&edits, 0);
    request_id_add(&edits, downstream->id);
    return write_to_client(downstream, NULL, &edits, false);
}

enum stream_status heads_write_response(const struct downstream *downstream,
                                        const struct call *call, bool last)
{
    const struct head *response = call->response;
    struct edits edits;
    edits_init(&edits, 0);
    heads_add_report(&edits, call, call->state.retry.stop);
    request_id_add(&edits, call->state.request->id);
    /* RFC 9110, section 6.6.1, asks this of whoever forwards a response. */
    if (response && response->status >= 200 && !head_has(response, FIELD_DATE)) {
        edits_append(&edits, FIELD_DATE, reply_date());
    }
    bool redirects = response && downstream->mapped && head_has(response, FIELD_LOCATION);
    char *location = redirects ? own_location(call, downstream->client) : NULL;
    if (location) {
        edits_replace(&edits, FIELD_LOCATION, str_from(location));
    }
    enum stream_status status = write_to_client(downstream, response, &edits, last);
    free(location);
    return status;
}
