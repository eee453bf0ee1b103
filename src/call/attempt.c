/* The states of an attempt: one function for each. */
#include "call/attempt.h"

#include "io/deadline.h"
#include "policy/rule.h"

#include <stdlib.h>

#define MAX_HOLD_US SECOND_US

enum {
    INTERIMS_A_TURN = 16
};

static const struct policy *policy_of(const struct attempt *attempt)
{
    return attempt->call->retry.policy;
}

static void report_failure(struct call_state *call, int slot, struct result result,
                           const char *cause)
{
    call->cause = cause;
    call->cause_failure = result.failure;
    retry_on_result(&call->retry, slot, result);
}

static void fail(struct attempt *attempt, enum failure failure, const char *cause)
{
    const struct lease *lease = &attempt->lease;
    struct result result = {.failure = failure, .shared = lease->shared && !lease->stream};
    result_heed(&result, &attempt->result);
    if (lease->stream) {
        result.sent = lease->stream->sent;
        result.disowned = lease->stream->disowned;
        result.stale = result.disowned ||
                       (lease->reused && !lease->stream->received && failure == FAILURE_RESET);
    }
    attempt->pool_idle_us = 0;
    attempt->state = ATTEMPT_ENDED;
    report_failure(attempt->call, attempt->slot, result, cause);
}

static void fail_as_stream(struct attempt *attempt)
{
    fail(attempt, attempt->lease.stream->failure, attempt->lease.stream->cause);
}

static void finish(struct attempt *attempt)
{
    attempt->state = ATTEMPT_ENDED;
    retry_on_result(&attempt->call->retry, attempt->slot, attempt->result);
}

static void report_phase(struct attempt *attempt, enum attempt_phase phase)
{
    retry_on_phase(&attempt->call->retry, attempt->slot, phase, loop_now_us());
}

/* ---- Getting a stream ---- */

static struct replica *replica_of(const struct attempt *attempt)
{
    return attempt->call->retry.slots[attempt->slot].replica;
}

/* Brings the url's replicas up to date with its name, and the attempt's replica with them. */
static void follow_name(struct attempt *attempt, const struct endpoint *endpoint,
                        const struct address *reached)
{
    struct call_state *call = attempt->call;
    struct call_context *context = call->request->context;
    struct replica_url *url = replica_of(attempt)->url;
    struct lookup latest;
    bool news = resolver_peek(context->resolver, endpoint->origin, url->resolved_us, &latest);
    if (!news && !reached) {
        return;
    }
    upstream_lock(call->destination.upstream);
    bool moved = news && replica_set_resolve(call->destination.replicas, url, latest.addresses,
                                             latest.count, latest.answered_us, loop_now_us()) > 0;
    retry_locate(&call->retry, attempt->slot, reached, loop_now_us());
    upstream_unlock(call->destination.upstream);
    if (moved) {
        pool_close_moved(&context->pool, endpoint->name, &latest);
    }
}

static void acquire(struct attempt *attempt, bool fresh, uint64_t avoid)
{
    const struct request *request = attempt->call->request;
    struct call_context *context = request->context;
    struct endpoint endpoint = destination_endpoint(&attempt->call->destination, attempt->url);
    if (replica_of(attempt)->address.length > 0) {
        follow_name(attempt, &endpoint, NULL);
    }
    struct connection_spec spec = {
        .dial = {attempt->call->destination.route, endpoint, &replica_of(attempt)->address,
                 .bare = request->connect},
        .protocol = context->protocol,
        .max_head = (size_t)context->process.max_head,
    };
    struct pool_choice choice = {request->client_id, avoid, fresh || request->connect};
    pool_acquire(&context->pool, &spec, choice, &attempt->lease, request->task);
}

static void begin_asking(struct attempt *attempt, const struct endpoint *endpoint)
{
    struct call_state *call = attempt->call;
    const struct request *request = call->request;
    struct stream *stream = attempt->lease.stream;
    if (request->connect) {
        attempt->result = (struct result){.status = 200};
        finish(attempt);
    } else if (outgoing_write(stream, request, &call->additions, &call->retry, endpoint,
                              attempt->number) != STREAM_OK) {
        fail_as_stream(attempt);
    } else {
        cursor_init(&attempt->cursor, request->upload);
        relay_init(&attempt->sending, &attempt->cursor.stream, stream, &request->context->pipes);
        attempt->state = ATTEMPT_ASKING;
    }
}

static void run_connecting(struct attempt *attempt)
{
    const struct lease *lease = &attempt->lease;
    if (lease->failure != FAILURE_NONE) {
        fail(attempt, lease->failure, lease->cause);
    }
    if (!lease->stream) {
        return;
    }
    struct endpoint endpoint = destination_endpoint(&attempt->call->destination, attempt->url);
    if (!lease->reused) {
        report_phase(attempt, PHASE_CONNECTED);
    }
    if (!lease->reused && lease->connection->address.length > 0) {
        follow_name(attempt, &endpoint, &lease->connection->address);
    }
    begin_asking(attempt, &endpoint);
}

/* ---- Sending the request ---- */

enum flow attempt_send(struct attempt *attempt)
{
    if (attempt->flow != FLOW_ENDED) {
        attempt->flow = relay_drain(&attempt->sending, attempt->call->request->task);
    }
    return attempt->flow;
}

bool attempt_is_starved(const struct attempt *attempt)
{
    const struct upload *upload = attempt->call->request->upload;
    return attempt->state == ATTEMPT_ASKING && attempt->flow == FLOW_STARVED &&
           !upload->expecting && !upload->awaits_disk;
}

/* After a failed write it goes on: the upstream may have answered first, and reading will tell. */
static void send_request(struct attempt *attempt)
{
    const struct request *request = attempt->call->request;
    const struct stream *stream = attempt->lease.stream;
    enum flow flow = attempt_send(attempt);
    int64_t idle_at_us = attempt->sending.moved_us + policy_of(attempt)->timeouts.idle_us;
    if (flow == FLOW_SOURCE_FAILED && !request->upload->failed) {
        fail(attempt, FAILURE_SHORTAGE, "the kept body could not be read");
    } else if (flow == FLOW_SINK_FAILED && stream->failure == FAILURE_SHORTAGE) {
        fail_as_stream(attempt);
    } else if (flow == FLOW_BLOCKED && task_is_due(request->task, idle_at_us)) {
        fail(attempt, FAILURE_TIMEOUT, "the upstream read nothing for timeouts.idle");
    } else if (stream->sent) {
        bool more = flow == FLOW_BLOCKED || (flow == FLOW_STARVED && !request->upload->expecting);
        report_phase(attempt, more ? PHASE_SENDING : PHASE_AWAITING);
    }
}

/* ---- Reading the response ---- */

static void on_interim(struct attempt *attempt, const struct head *response)
{
    const struct request *request = attempt->call->request;
    bool was_expecting = request->upload->expecting;
    if (request->hooks->on_interim) {
        request->hooks->on_interim(request, response);
    }
    if (was_expecting && !request->upload->expecting) {
        attempt->sending.moved_us = loop_now_us();
        report_phase(attempt, PHASE_SENDING);
    }
}

static bool is_short(const struct attempt *attempt)
{
    int64_t length = attempt->response->body_length;
    return length > 0 && length <= policy_of(attempt)->retry.hold_response;
}

/* A short response is held until it is whole, and any other until its body begins. */
static int64_t hold_us(const struct attempt *attempt)
{
    const struct retry_settings *settings = &policy_of(attempt)->retry;
    const struct call_state *call = attempt->call;
    const struct result *result = &attempt->result;
    int64_t length = attempt->response->body_length;
    /* The body of one that is likely to be discarded must not delay the retry. */
    if (length == 0 || length == BODY_NONE || result->status == 101 || call->additions.resumable ||
        result->advice == ADVICE_RETRY || result->ruled || result->stale ||
        result_is_in(result, &settings->conditions) ||
        result_is_in(result, &settings->unprocessed_statuses)) {
        return 0;
    }
    if (is_short(attempt)) {
        return MAX_HOLD_US;
    }
    return retry_could_follow_reset(&call->retry) && !attempt->preview ? settings->hold_head_us : 0;
}

/* A server that says when it will close is left before that, since a write could meet the close. */
static int64_t keep_alive_us(const struct head *response)
{
    struct elements parameters = head_elements(response, FIELD_KEEP_ALIVE);
    for (struct str parameter; elements_next(&parameters, &parameter);) {
        int64_t seconds = 0;
        if (str_equal_nocase(str_cut(&parameter, '='), STR("timeout")) &&
            str_to_count(parameter, &seconds) && seconds > 0 && seconds <= INT32_MAX) {
            return time_max((seconds - 1) * SECOND_US, SECOND_US / 2);
        }
    }
    return NEVER_US;
}

/* No wait for a body goes past the deadline. False when there is no time for one. */
static bool await_body(struct attempt *attempt, enum attempt_state state, int64_t span_us)
{
    span_us = time_min(span_us, retry_time_left_us(&attempt->call->retry, loop_now_us()));
    if (span_us > 0) {
        attempt->hold_until_us = attempt->head_us + span_us;
        attempt->state = state;
        report_phase(attempt, PHASE_RECEIVING);
    }
    return span_us > 0;
}

static void hold_or_finish(struct attempt *attempt)
{
    attempt_trim_preview(attempt);
    if (!await_body(attempt, ATTEMPT_HOLDING, hold_us(attempt))) {
        finish(attempt);
    }
}

static enum rule_match apply_rules(struct attempt *attempt, bool body_is_final)
{
    const struct request *request = attempt->call->request;
    const struct retry_settings *settings = &policy_of(attempt)->retry;
    struct rule_subject subject = {
        .method = request->head->method,
        .target = request->path,
        .outcome = attempt->response->status,
        .response = attempt->response,
        .body = attempt->preview ? preview_text(attempt->preview) : STR(""),
        .body_is_final = body_is_final,
    };
    size_t index = 0;
    enum rule_match match = rules_find(settings, &subject, &index);
    if (match == RULE_MATCHED) {
        result_apply_rule(&attempt->result, rule_at(settings, index));
    }
    return match;
}

static void begin_previewing(struct attempt *attempt)
{
    size_t limit = is_event_stream(attempt->response) ? RULE_STREAM_BYTES : RULE_BODY_BYTES;
    int64_t span_us = time_max(MAX_HOLD_US, policy_of(attempt)->retry.hold_head_us);
    attempt->preview = preview_new(attempt->response, limit);
    if (!attempt->preview) {
        fail(attempt, FAILURE_SHORTAGE, "out of memory");
    } else if (!await_body(attempt, ATTEMPT_PREVIEWING, span_us)) {
        apply_rules(attempt, true);
        hold_or_finish(attempt);
    }
}

static void run_previewing(struct attempt *attempt)
{
    attempt_send(attempt);
    enum stream_status status = preview_fill(attempt->preview, attempt->lease.stream);
    bool final =
        status != STREAM_AGAIN || task_is_due(attempt->call->request->task, attempt->hold_until_us);
    enum rule_match match = apply_rules(attempt, final);
    if (status == STREAM_FAILED && match != RULE_MATCHED) {
        fail_as_stream(attempt);
    } else if (match != RULE_NEEDS_BODY) {
        hold_or_finish(attempt);
    }
}

void attempt_trim_preview(struct attempt *attempt)
{
    if (attempt->preview && preview_raw(attempt->preview).len == 0) {
        preview_free(attempt->preview);
        attempt->preview = NULL;
    }
}

static void on_response(struct attempt *attempt, struct head *response)
{
    const struct head *request = attempt->call->request->head;
    attempt->response = response;
    if (response->status == 101 && (!request->upgrade || attempt->flow != FLOW_ENDED)) {
        fail(attempt, FAILURE_MALFORMED, "the upstream switched protocols unasked");
        return;
    }
    if (response->codings.len > 0 && request->version == 10) {
        fail(attempt, FAILURE_MALFORMED, "the response has a transfer coding that HTTP/1.0 lacks");
        return;
    }
    attempt->pool_idle_us =
        time_min(policy_of(attempt)->timeouts.pool_idle_us, keep_alive_us(response));
    attempt->result = classify_response(response, attempt->lease.reused, loop_wall_us());
    attempt->head_us = loop_now_us();
    /* The rest of a download is not the start of a body. */
    bool has_start = response->body_length != BODY_NONE && response->status != 206;
    if (rules_count(&policy_of(attempt)->retry) > 0 && response->status != 101 &&
        apply_rules(attempt, !has_start) == RULE_NEEDS_BODY) {
        begin_previewing(attempt);
    } else {
        hold_or_finish(attempt);
    }
}

static void read_response(struct attempt *attempt)
{
    struct stream *stream = attempt->lease.stream;
    for (int i = 0; i < INTERIMS_A_TURN; i++) {
        struct head *response = NULL;
        enum stream_status status = stream->ops->read_head(stream, &response);
        if (status == STREAM_FAILED) {
            fail_as_stream(attempt);
        }
        if (status != STREAM_OK) {
            return;
        }
        if (response->status >= 200 || response->status == 101) {
            on_response(attempt, response);
            return;
        }
        on_interim(attempt, response);
        free(response);
    }
    task_yield(attempt->call->request->task);
}

static void run_holding(struct attempt *attempt)
{
    struct stream *stream = attempt->lease.stream;
    struct str data;
    attempt_send(attempt);
    enum stream_status status =
        is_short(attempt) ? stream->ops->hold(stream) : stream->ops->peek(stream, &data);
    if (status == STREAM_FAILED) {
        fail_as_stream(attempt);
    } else if (status != STREAM_AGAIN ||
               task_is_due(attempt->call->request->task, attempt->hold_until_us)) {
        finish(attempt);
    }
}

void attempt_advance(struct attempt *attempt)
{
    if (attempt->state == ATTEMPT_CONNECTING) {
        run_connecting(attempt);
    }
    if (attempt->state == ATTEMPT_ASKING) {
        send_request(attempt);
    }
    if (attempt->state == ATTEMPT_ASKING) {
        read_response(attempt);
    }
    if (attempt->state == ATTEMPT_PREVIEWING) {
        run_previewing(attempt);
    }
    if (attempt->state == ATTEMPT_HOLDING) {
        run_holding(attempt);
    }
}

struct attempt *attempt_start(struct call_state *call, const struct retry_action *action,
                              uint64_t avoid)
{
    struct attempt *attempt = malloc(sizeof *attempt);
    if (!attempt) {
        report_failure(call, action->slot, (struct result){.failure = FAILURE_SHORTAGE},
                       "out of memory");
        return NULL;
    }
    *attempt = (struct attempt){.call = call, .slot = action->slot, .number = action->number};
    attempt->url = replica_of(attempt)->url->index;
    acquire(attempt, action->fresh, avoid);
    return attempt;
}

void attempt_free(struct attempt *attempt)
{
    if (attempt) {
        pool_release(&attempt->lease, attempt->pool_idle_us);
        relay_fini(&attempt->sending);
        preview_free(attempt->preview);
        free(attempt->response);
        free(attempt);
    }
}
