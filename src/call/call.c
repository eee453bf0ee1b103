/* Drives the retry machine: tells it the facts, and carries out what it decides. */
#include "call/call.h"

#include "base/recycle.h"
#include "call/fields.h"
#include "call/record.h"
#include "http/range.h"
#include "io/deadline.h"

#include <stdlib.h>

/* A wait this long may outlast the client, which only reading to the end of its body can show. */
#define READ_AHEAD_AFTER_US (250 * MILLISECOND_US)

static const struct stream_ops body_ops;

static void on_turn(struct waiter *waiter)
{
    doorbell_ring(&CONTAINER_OF(waiter, struct call, state.retry.waiter)->doorbell);
}

static struct request_facts facts_of(const struct call_state *state)
{
    const struct request *request = state->request;
    const struct route *route = state->destination.route;
    const struct head *head = state->additions.edited ? state->additions.edited : request->head;
    struct request_facts facts =
        classify_request(&route->policy.retry, head, route->id, request->path);
    if (request->enforced) {
        request_facts_enforce(&facts);
    }
    if (request->pinned) {
        facts.url_choice = URL_ONLY;
        facts.url = request->url;
    } else if (request->client_id != 0) {
        facts.url_choice = URL_PREFERRED;
        facts.url = (uint8_t)(request->client_id % state->destination.replicas->url_count);
    }
    return facts;
}

void call_init(struct call *call, const struct request *request, struct destination destination)
{
    const struct route *route = destination.route;
    struct additions *additions = &call->state.additions;
    memset(call, 0, offsetof(struct call, state.retry));
    call->state.request = request;
    call->state.destination = destination;
    call->body.ops = &body_ops;
    call->errors = route->policy.errors;
    additions->preserve_host = route->preserve_host || request->pinned;
    bool ready = !fields_need_edits(request, route) ||
                 (additions->edited = fields_edit(request, route)) != NULL;
    struct request_facts facts = facts_of(&call->state);
    ready = ready && (!facts.needs_key || outgoing_generate_key(additions->key));
    doorbell_init(&call->doorbell, request->task);
    retry_init(&call->state.retry, &route->policy, &destination.upstream->protection,
               destination.replicas, facts, on_turn, loop_now_us());
    if (facts.grpc) {
        retry_set_deadlines(&call->state.retry, route->grpc_total_us,
                            grpc_timeout_us(request->head));
    }
    if (!ready) {
        retry_on_shortage(&call->state.retry);
    }
}

/* ---- The request's body ---- */

/* The attempt that takes the body from the client, if one does. A hedge only replays it. */
static struct attempt *find_uploader(const struct call *call)
{
    struct attempt *attempt = call->serving ? call->serving : call->attempts[0];
    return attempt && attempt->state != ATTEMPT_CONNECTING ? attempt : NULL;
}

bool call_is_waiting(const struct call *call)
{
    return find_uploader(call) == NULL;
}

enum relay_status call_upload_status(const struct call *call)
{
    return call->serving ? call->serving->send_status : RELAY_ENDED;
}

int64_t call_upload_moved_us(const struct call *call)
{
    return call->serving ? call->serving->sending.moved_us : 0;
}

static void gather_upload(struct call *call)
{
    const struct request *request = call->state.request;
    struct upload *upload = request->upload;
    upload_gather(upload, request->task);
    if (upload->room == 0 &&
        task_is_due(request->task, call->state.retry.waiter.arrived_us + READ_AHEAD_AFTER_US)) {
        upload_read_ahead(upload, request->task);
    }
}

/* False when the body has failed or stalled. */
static bool tend_upload(struct call *call)
{
    struct retry *retry = &call->state.retry;
    struct upload *upload = call->state.request->upload;
    const struct attempt *uploader = upload->ended ? NULL : find_uploader(call);
    if (!upload->ended && !upload->lost && !uploader) {
        gather_upload(call);
    }
    if (upload->lost) {
        retry_on_body_lost(retry);
    }
    enum upload_state state = upload->ended ? UPLOAD_WHOLE : UPLOAD_FLOWING;
    bool starved = !upload->ended && uploader && attempt_is_starved(uploader);
    retry_on_upload(retry, starved ? UPLOAD_STARVED : state, loop_now_us());
    return !upload->failed &&
           !(starved && task_is_due(call->state.request->task,
                                    uploader->sending.moved_us + call_idle_us(&call->state)));
}

/* ---- The machine's actions ---- */

static struct retry_action next_action(struct call *call)
{
    struct upstream *upstream = call->state.destination.upstream;
    struct retry *retry = &call->state.retry;
    upstream_lock(upstream);
    struct retry_action action = retry_next(retry, loop_now_us(), loop_rng());
    record_action(upstream, retry, &action, &call->counted_attempts);
    awaited_update(&upstream->awaited, &call->awaited, retry, loop_now_us());
    upstream_unlock(upstream);
    return action;
}

static struct attempt *take_attempt(struct call *call, int slot)
{
    struct attempt *attempt = call->attempts[slot];
    call->attempts[slot] = NULL;
    return attempt;
}

static void send_attempt(struct call *call, const struct retry_action *action)
{
    /* A balancer may have tied a connection to a bad server. */
    uint64_t avoid = call->failed_twice ? call->failing_connection : 0;
    if (call->state.request->timeline) {
        record_attempt_start(&call->state, action, call->fell_back);
    }
    call->attempts[action->slot] = attempt_start(&call->state, action, avoid);
}

static void drop_attempt(struct call *call, int slot)
{
    struct attempt *attempt = take_attempt(call, slot);
    if (call->state.request->timeline) {
        record_attempt_end(&call->state, slot, attempt, NULL);
    }
    if (attempt && attempt->lease.stream) {
        uint64_t id = attempt->lease.connection->id;
        call->failed_twice = id == call->failing_connection;
        call->failing_connection = id;
    }
    attempt_free(attempt);
}

static void answer(struct call *call)
{
    const struct request *request = call->state.request;
    struct attempt *attempt = call->serving;
    call->response = attempt->screening.response;
    attempt->screening.response = NULL;
    call->status = CALL_ANSWERED;
    if (!request->connect && !request->enforced && call->state.retry.policy->retry.resume &&
        range_may_resume(request->head, call->response)) {
        call->state.additions.resumable = call->response;
    }
}

static void fail_body(struct call *call, enum failure failure, const char *cause)
{
    call->body.failure = failure;
    call->body.cause = cause;
    call->status = CALL_FAILED;
}

static void commit(struct call *call, int slot)
{
    call->serving = take_attempt(call, slot);
    call->moved_us = loop_now_us();
    if (call->status == CALL_PENDING) {
        answer(call);
    } else if (!range_continues(call->response, call->state.additions.offset,
                                call->serving->screening.response)) {
        fail_body(call, FAILURE_MALFORMED, "the upstream did not send the rest of the response");
    }
}

/* Whether the machine has more to say at once. */
static bool carry_out(struct call *call, const struct retry_action *action)
{
    struct call_state *state = &call->state;
    switch (action->verb) {
    case RETRY_SEND:
        send_attempt(call, action);
        return true;
    case RETRY_ASK:
        fleet_ask(state->request->context->fleet, state->destination.upstream);
        return true;
    case RETRY_BACKOFF:
        call->moved_us = loop_now_us();
        return true;
    case RETRY_COMMIT:
        commit(call, action->slot);
        return false;
    case RETRY_FAIL:
        call->retry_after_ms = (int)time_min(action->delay_us / MILLISECOND_US, INT32_MAX);
        fail_body(call, state->retry.last.failure, call_cause(call));
        return false;
    default:
        task_wake_at(state->request->task, action->until_us);
        return false;
    }
}

/* Whether to go round again. */
static bool make_attempts(struct call *call)
{
    for (int i = 0; i < RETRY_SLOTS; i++) {
        if (call->attempts[i]) {
            attempt_advance(call->attempts[i]);
        }
    }
    if (!tend_upload(call)) {
        call->status = CALL_BODY_FAILED;
        return false;
    }
    struct retry_action action;
    /* A dropped attempt must not be advanced, and both of a call's may be dropped at once. */
    while ((action = next_action(call)).verb == RETRY_DROP) {
        drop_attempt(call, action.slot);
    }
    record_log_action(&call->state, &action);
    return carry_out(call, &action);
}

/* The caller's own deadline has cut the response, which is no fault of the upstream's. */
static void expire(struct call *call)
{
    struct result result = {.status = 200, .grpc = 1 + GRPC_DEADLINE_EXCEEDED, .moot = true};
    retry_on_end(&call->state.retry, result);
    fail_body(call, FAILURE_TIMEOUT, "the call did not end within its grpc-timeout");
}

enum call_status call_poll(struct call *call)
{
    while (!call->serving && (call->status == CALL_PENDING || call->status == CALL_ANSWERED)) {
        /* With no delay and a dial that fails at once, retries would never let the clock move. */
        if (call->moved_us == loop_now_us()) {
            task_yield(call->state.request->task);
            break;
        }
        if (!make_attempts(call)) {
            break;
        }
    }
    if (call->serving && call->response && call->response->status != 101) {
        attempt_send(call->serving);
    }
    if (call->status == CALL_ANSWERED && call->serving &&
        screening_awaits_status(&call->serving->screening, &call->state) &&
        task_is_due(call->state.request->task, call->state.retry.call_ends_us)) {
        expire(call);
    }
    return call->status;
}

const char *call_cause(const struct call *call)
{
    const struct call_state *state = &call->state;
    const struct result *last = &state->retry.last;
    /* Time that runs out in the wait for a restart says less than the refusal that began it. */
    bool waited_in_vain =
        state->cause_failure == FAILURE_REFUSED && last->failure == FAILURE_TIMEOUT && !last->sent;
    return state->cause_failure == last->failure || waited_in_vain ? state->cause : NULL;
}

bool call_has_waited(const struct call *call)
{
    return call->state.retry.attempts <= call->counted_attempts;
}

void call_on_deserted(struct call *call)
{
    call->deserted_us = loop_now_us();
    retry_on_client_fin(&call->state.retry, loop_now_us());
}

/* ---- The response's body ---- */

static struct call *call_of(const struct stream *body)
{
    return CONTAINER_OF(body, struct call, body);
}

static enum stream_status on_cut(struct call *call, enum failure failure, const char *cause)
{
    struct call_state *state = &call->state;
    const struct head *resumable = state->additions.resumable;
    if (!resumable || range_validator(resumable).len == 0 || failure == FAILURE_SHORTAGE) {
        retry_on_end(&state->retry, (struct result){.failure = failure, .sent = true});
        fail_body(call, failure, cause);
        return STREAM_FAILED;
    }
    retry_on_cut(&state->retry, failure);
    state->cause = cause;
    state->cause_failure = failure;
    call->attempts[call->serving->slot] = call->serving;
    call->serving = NULL;
    task_wake(state->request->task);
    return STREAM_AGAIN;
}

static enum stream_status after_reading(struct call *call, enum stream_status status)
{
    const struct stream *stream = call->serving->lease.stream;
    if (status == STREAM_FAILED) {
        return on_cut(call, stream->failure, stream->cause);
    }
    int64_t moved_us = time_max(call->moved_us, call_upload_moved_us(call));
    int64_t idle_at_us = moved_us + call_idle_us(&call->state);
    if (status == STREAM_AGAIN && task_is_due(call->state.request->task, idle_at_us)) {
        return on_cut(call, FAILURE_TIMEOUT, "the upstream sent nothing for timeouts.idle");
    }
    if (status == STREAM_END && screening_awaits_status(&call->serving->screening, &call->state)) {
        screening_take_status(&call->serving->screening, &call->state, stream->trailers);
        retry_on_end(&call->state.retry, call->serving->screening.result);
    }
    call->body.trailers = stream->trailers;
    return status;
}

static void note_read(struct call *call, size_t count)
{
    call->state.additions.offset += (int64_t)count;
    call->moved_us = loop_now_us();
}

static enum stream_status body_peek(struct stream *body, struct str *data)
{
    struct call *call = call_of(body);
    if (call->status != CALL_ANSWERED || !call->serving) {
        return call->status == CALL_ANSWERED ? STREAM_AGAIN : STREAM_FAILED;
    }
    if (call->serving->screening.held) {
        *data = buffer_bytes(call->serving->screening.held);
        return STREAM_OK;
    }
    struct stream *stream = call->serving->lease.stream;
    return after_reading(call, stream->ops->peek(stream, data));
}

static void body_consume(struct stream *body, size_t count)
{
    struct attempt *attempt = call_of(body)->serving;
    if (attempt->screening.held) {
        buffer_consume(&attempt->screening.held, count);
    } else {
        attempt->lease.stream->ops->consume(attempt->lease.stream, count);
    }
    note_read(call_of(body), count);
}

static bool body_can_splice(const struct stream *body)
{
    const struct call *call = call_of(body);
    return call->status == CALL_ANSWERED && call->serving && !call->serving->screening.held &&
           call->serving->lease.stream->ops->can_splice_in(call->serving->lease.stream);
}

static enum stream_status body_splice(struct stream *body, struct pipe *pipe)
{
    struct call *call = call_of(body);
    struct stream *stream = call->serving->lease.stream;
    enum stream_status status = stream->ops->splice_in(stream, pipe);
    if (status == STREAM_OK) {
        note_read(call, pipe->bytes);
    }
    return after_reading(call, status);
}

static const struct stream_ops body_ops = {
    .peek = body_peek,
    .consume = body_consume,
    .can_splice_in = body_can_splice,
    .splice_in = body_splice,
};

/* ---- The end ---- */

struct relay *call_start_tunnel(struct call *call, struct stream *client)
{
    struct attempt *attempt = call->serving;
    struct stream *upstream = attempt->lease.stream;
    upstream->ops->start_tunnel(upstream);
    attempt->pool_idle_us = 0;
    relay_init(&attempt->sending, client, upstream, &call->state.request->context->pipes);
    return &attempt->sending;
}

static void record_last_attempts(struct call *call)
{
    if (call->serving) {
        record_attempt_end(&call->state, call->serving->slot, call->serving, call->body.cause);
    }
    for (int i = 0; i < RETRY_SLOTS; i++) {
        record_attempt_end(&call->state, i, call->attempts[i], NULL);
    }
}

void call_finish(struct call *call, enum request_outcome outcome, int64_t elapsed_us)
{
    struct upstream *upstream = call->state.destination.upstream;
    struct call_ending ending = {
        .outcome = outcome,
        .elapsed_us = elapsed_us,
        .answered = call->response != NULL,
        .relayed = call->state.additions.offset > 0,
        .failure = call->state.cause_failure,
        .detail = call->state.cause,
        .left_us = call->deserted_us,
        .moved_us = call->response && call->response->body_length > 0 ? call->moved_us : 0,
    };
    if (call->state.request->timeline) {
        record_last_attempts(call);
    }
    upstream_lock(upstream);
    /* A try of the outbox that was put off is made later, and counts then. */
    if (!call->state.retry.facts.background || outcome != REQUEST_REJECTED) {
        tally_call(&upstream->tally, &call->state.retry, &ending, loop_now_us());
    }
    awaited_leave(&call->awaited);
    retry_fini(&call->state.retry, loop_now_us(), loop_rng());
    record_attempts(upstream, &call->state.retry, &call->counted_attempts);
    upstream_unlock(upstream);
}

void call_fini(struct call *call)
{
    for (int i = 0; i < RETRY_SLOTS; i++) {
        attempt_free(call->attempts[i]);
    }
    attempt_free(call->serving);
    recycle_free(call->response);
    free(call->state.additions.edited);
    doorbell_fini(&call->doorbell);
    destination_fini(&call->state.destination);
}
