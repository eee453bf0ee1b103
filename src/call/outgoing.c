/* The target, Host and added fields of each attempt. */
#include "call/outgoing.h"

#include "call/timeline.h"
#include "http/range.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/random.h>

/* The client's own were answered by the first response, and must not meet the range request. */
#define FIELDS_CONDITIONAL                                        \
    (FIELD_BIT(FIELD_IF_MATCH) | FIELD_BIT(FIELD_IF_NONE_MATCH) | \
     FIELD_BIT(FIELD_IF_MODIFIED_SINCE) | FIELD_BIT(FIELD_IF_UNMODIFIED_SINCE))

enum {
    RANGE_SIZE = sizeof "bytes=-" + STR_COUNT_SIZE
};

/* A version 4 UUID, the form that APIs ask for. */
bool outgoing_generate_key(char key[KEY_SIZE])
{
    uint16_t parts[8];
    if (getrandom(parts, sizeof parts, 0) != sizeof parts) {
        return false;
    }
    snprintf(key, KEY_SIZE, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", parts[0], parts[1], parts[2],
             parts[3] & 0xfff, (parts[4] & 0x3fff) | 0x8000, parts[5], parts[6], parts[7]);
    return true;
}

/* A parent copies this into Host, where a default port could break a signature. */
static struct str origin_for_parent(const struct endpoint *endpoint)
{
    struct str name = endpoint->name;
    name.len -= endpoint->origin->port == 80 ? STR(":80").len : 0;
    return name;
}

static void set_target(struct outgoing *head, const struct request *request,
                       const struct endpoint *endpoint)
{
    head->target[0] = endpoint->forwarded ? origin_for_parent(endpoint) : STR("");
    if (request_is_for_server(request)) {
        head->target[1] = endpoint->forwarded ? STR("") : STR("*");
    } else {
        head->target[1] = request_prefix(request, endpoint);
        head->target[2] = request->path;
    }
}

/* The parent's own answer to a TRACE would show the client the login. */
static void add_login(struct edits *edits, const struct head *request, const struct parent *parent)
{
    if (parent->login.len > 0 && !str_equal(request->method, STR("TRACE"))) {
        edits_append(edits, FIELD_PROXY_AUTHORIZATION, parent->login);
    }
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

static void add_range(struct edits *edits, const struct additions *additions, char text[RANGE_SIZE])
{
    snprintf(text, RANGE_SIZE, "bytes=%" PRId64 "-", additions->offset);
    edits->dropped |= FIELDS_CONDITIONAL;
    edits_replace(edits, FIELD_RANGE, str_from(text));
    edits_replace(edits, FIELD_IF_RANGE, range_validator(additions->resumable));
}

static void add_grpc_fields(struct edits *edits, const struct head *source,
                            const struct retry *retry, int number, char text[GRPC_TIMEOUT_SIZE])
{
    int64_t earlier = 0;
    if (retry->call_ends_us != NEVER_US) {
        int64_t left_us = retry->call_ends_us - loop_now_us();
        edits_replace(edits, FIELD_GRPC_TIMEOUT, grpc_format_timeout(left_us, text));
    }
    if (number > 0) {
        str_to_count(head_value(source, FIELD_GRPC_PREVIOUS_RPC_ATTEMPTS), &earlier);
        edits_replace_count(edits, FIELD_GRPC_PREVIOUS_RPC_ATTEMPTS,
                            MIN(earlier, INT32_MAX) + number);
    }
}

enum stream_status outgoing_write(struct stream *stream, const struct request *request,
                                  const struct additions *additions, const struct retry *retry,
                                  const struct endpoint *endpoint, int number)
{
    const struct head *source = additions->edited ? additions->edited : request->head;
    bool own_host = additions->preserve_host && request->authority.len > 0;
    char range[RANGE_SIZE];
    char timeout[GRPC_TIMEOUT_SIZE];
    char traceparent[TRACEPARENT_SIZE];
    struct edits edits;
    edits_init(&edits, FIELD_BIT(FIELD_RETRYD_RETRY) | FIELD_BIT(FIELD_RETRYD_TIMEOUT_MS));
    if (request->hooks) {
        request->hooks->on_head(request, &edits);
    }
    if (number > 0) {
        edits_replace_count(&edits, FIELD_RETRYD_RETRY, number);
    }
    if (additions->key[0]) {
        edits_replace(&edits, FIELD_IDEMPOTENCY_KEY, str_from(additions->key));
    }
    add_time_left(&edits, retry);
    if (endpoint->forwarded) {
        add_login(&edits, source, endpoint->parent);
    }
    if (retry->facts.grpc) {
        add_grpc_fields(&edits, source, retry, number, timeout);
    }
    if (additions->resumable) {
        add_range(&edits, additions, range);
    }
    if (request->timeline) {
        timeline_announce(request->timeline, number, &edits, traceparent);
    }
    struct outgoing head = {
        .source = source,
        .method = source->method,
        .authority = own_host ? request->authority : endpoint->authority,
        .body_length = source->body_length,
        .upgrade = source->upgrade,
        .last = retry->policy->timeouts.pool_idle_us == 0,
    };
    set_target(&head, request, endpoint);
    edits_apply(&edits, &head);
    return stream->ops->write_head(stream, &head);
}
