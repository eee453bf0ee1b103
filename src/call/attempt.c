/* The states of an attempt: one function for each. */
#include "call/attempt.h"

#include "base/recycle.h"
#include "io/deadline.h"

#include <stdlib.h>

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

static bool is_multiplexed(const struct lease *lease)
{
    const struct codec *codec = lease->stream ? lease->connection->codec : NULL;
    return codec && codec->protocol->streams > 1;
}

/* A reset of one stream among several is the server's answer, and no sign of an old connection. */
static bool met_stale_connection(const struct lease *lease, enum failure failure)
{
    return lease->reused && !lease->stream->received && failure == FAILURE_RESET &&
           (!is_multiplexed(lease) || connection_poll(lease->connection) == CODEC_BROKEN);
}

static void fail(struct attempt *attempt, enum failure failure, const char *cause)
{
    const struct lease *lease = &attempt->lease;
    struct result result = {.failure = failure, .shared = lease->shared && !lease->stream};
    result_heed(&result, &attempt->screening.result);
    result.cut = attempt->screening.response != NULL;
    if (lease->stream) {
        result.sent = lease->stream->sent;
        result.refused_stream = lease->stream->refused;
        result.stale = result.refused_stream || met_stale_connection(lease, failure);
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
    retry_on_result(&attempt->call->retry, attempt->slot, attempt->screening.result);
}

static void report_phase(struct attempt *attempt, enum attempt_phase phase)
{
    retry_on_phase(&attempt->call->retry, attempt->slot, phase, loop_now_us());
}

/* ---- Getting a stream ---- */

static struct replica *replica_of(const struct attempt *attempt)
{
    return retry_slot(&attempt->call->retry, attempt->slot)->replica;
}

static enum dial_version version_for(const struct call_state *call, const struct endpoint *endpoint)
{
    const struct request *request = call->request;
    enum protocol_choice choice = call->destination.route->protocol;
    if (choice == PROTOCOL_HTTP2 && !request->connect) {
        return DIAL_HTTP2;
    }
    /* A login that belongs to a connection, as NTLM's does, works only in HTTP/1. */
    if (choice == PROTOCOL_HTTP1 || request->head->version != 20 || request->connect ||
        request->client_id != 0) {
        return DIAL_HTTP1;
    }
    if (endpoint->tls) {
        return DIAL_EITHER;
    }
    /* Inside a CONNECT, the client's prior knowledge is of the server itself. */
    return call->retry.facts.grpc || request->pinned ? DIAL_HTTP2 : DIAL_HTTP1;
}

static struct endpoint endpoint_of(const struct attempt *attempt)
{
    const struct call_state *call = attempt->call;
    struct endpoint endpoint = destination_endpoint(&call->destination, attempt->url);
    /* A parent forwards only HTTP/1. */
    bool tunneled = call->request->pinned || version_for(call, &endpoint) == DIAL_HTTP2;
    endpoint_choose_parent(&endpoint, call->destination.route, tunneled);
    return endpoint;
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
    struct endpoint endpoint = endpoint_of(attempt);
    if (replica_of(attempt)->address.length > 0 && !endpoint.parent) {
        follow_name(attempt, &endpoint, NULL);
    }
    struct connection_spec spec = {
        .dial = {attempt->call->destination.route, endpoint, &replica_of(attempt)->address,
                 replica_of(attempt)->url->resolved_us, .bare = request->connect,
                 .version = version_for(attempt->call, &endpoint)},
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
        attempt->screening.result = (struct result){.status = 200};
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

/* Whether the attempt is to go on as any other. */
static bool run_fault(struct attempt *attempt)
{
    const struct request *request = attempt->call->request;
    struct fault *fault = attempt->fault;
    if (fault->settings.delay_us > 0) {
        bool due = task_is_due(request->task, fault->began_us + fault->settings.delay_us);
        if (due) {
            acquire(attempt, fault->fresh, 0);
        }
        return due;
    }
    /* A tunnel has no request to send and no status to get, so all that can fail is its dial. */
    if (request->connect) {
        fail(attempt, FAILURE_UNREACHABLE, "an injected fault failed the connection");
        return false;
    }
    struct endpoint endpoint = endpoint_of(attempt);
    attempt->lease = fault_lease(fault);
    begin_asking(attempt, &endpoint);
    return false;
}

static void run_connecting(struct attempt *attempt)
{
    const struct lease *lease = &attempt->lease;
    /* A lease has no owner until it has been asked of the pool, which a fault puts off. */
    if (attempt->fault && !lease->owner && !run_fault(attempt)) {
        return;
    }
    if (lease->crowded_out) {
        acquire(attempt, false, 0);
    }
    if (lease->failure != FAILURE_NONE) {
        fail(attempt, lease->failure, lease->cause);
    }
    if (!lease->stream) {
        return;
    }
    struct endpoint endpoint = endpoint_of(attempt);
    if (!lease->reused) {
        report_phase(attempt, PHASE_CONNECTED);
    }
    if (!lease->reused && lease->connection->address.length > 0) {
        follow_name(attempt, &endpoint, &lease->connection->address);
    }
    begin_asking(attempt, &endpoint);
}

/* ---- Sending the request ---- */

enum relay_status attempt_send(struct attempt *attempt)
{
    if (attempt->send_status != RELAY_ENDED) {
        attempt->send_status = relay_drain(&attempt->sending, attempt->call->request->task);
    }
    return attempt->send_status;
}

bool attempt_is_starved(const struct attempt *attempt)
{
    const struct upload *upload = attempt->call->request->upload;
    return attempt->state == ATTEMPT_ASKING && attempt->send_status == RELAY_STARVED &&
           !upload->expecting && !upload->awaits_disk;
}

/* After a failed write it goes on: the upstream may have answered first, and reading will tell. */
static void send_request(struct attempt *attempt)
{
    const struct request *request = attempt->call->request;
    const struct stream *stream = attempt->lease.stream;
    enum relay_status status = attempt_send(attempt);
    int64_t idle_at_us = attempt->sending.moved_us + call_idle_us(attempt->call);
    if (status == RELAY_SOURCE_FAILED && !request->upload->failed) {
        fail(attempt, FAILURE_SHORTAGE, "the kept body could not be read");
    } else if (status == RELAY_SINK_FAILED && stream->failure == FAILURE_SHORTAGE) {
        fail_as_stream(attempt);
    } else if (status == RELAY_BLOCKED && task_is_due(request->task, idle_at_us)) {
        fail(attempt, FAILURE_TIMEOUT, "the upstream read nothing for timeouts.idle");
    } else if (stream->sent) {
        bool more =
            status == RELAY_BLOCKED || (status == RELAY_STARVED && !request->upload->expecting);
        report_phase(attempt, more ? PHASE_SENDING : PHASE_AWAITING);
    }
}

/* ---- Reading the response ---- */

static void on_interim(struct attempt *attempt, const struct head *response)
{
    const struct request *request = attempt->call->request;
    bool was_expecting = request->upload->expecting;
    if (request->hooks) {
        request->hooks->on_interim(request, response);
    }
    if (was_expecting && !request->upload->expecting) {
        attempt->sending.moved_us = loop_now_us();
        report_phase(attempt, PHASE_SENDING);
    }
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

static void after_screening(struct attempt *attempt, enum stream_status status)
{
    if (status == STREAM_OK) {
        finish(attempt);
    } else if (status == STREAM_AGAIN) {
        attempt->state = ATTEMPT_SCREENING;
        report_phase(attempt, PHASE_RECEIVING);
    } else if (attempt->lease.stream->failure != FAILURE_NONE) {
        fail_as_stream(attempt);
    } else {
        fail(attempt, FAILURE_SHORTAGE, "out of memory");
    }
}

static void on_response(struct attempt *attempt, struct head *response)
{
    const struct head *request = attempt->call->request->head;
    attempt->screening.response = response;
    if (response->status == 101 && (!request->upgrade || attempt->send_status != RELAY_ENDED)) {
        fail(attempt, FAILURE_MALFORMED, "the upstream switched protocols unasked");
        return;
    }
    /* The login is retryd's, so the client could do nothing with this. */
    if (response->status == 407 && endpoint_of(attempt).forwarded) {
        fail(attempt, FAILURE_PARENT, parent_refusal(response->status));
        return;
    }
    if (response->codings.len > 0 && request->version != 11) {
        fail(attempt, FAILURE_MALFORMED,
             "the response has a transfer coding that only HTTP/1.1 has");
        return;
    }
    attempt->pool_idle_us =
        time_min(policy_of(attempt)->timeouts.pool_idle_us, keep_alive_us(response));
    after_screening(attempt, screening_begin(&attempt->screening, attempt->call, response,
                                             attempt->lease.reused));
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

static void run_screening(struct attempt *attempt)
{
    attempt_send(attempt);
    after_screening(attempt,
                    screening_run(&attempt->screening, attempt->call, attempt->lease.stream));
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
    if (attempt->state == ATTEMPT_SCREENING) {
        run_screening(attempt);
    }
}

struct attempt *attempt_start(struct call_state *call, const struct retry_action *action,
                              uint64_t avoid)
{
    struct attempt *attempt = recycle_alloc(sizeof *attempt);
    if (!attempt) {
        report_failure(call, action->slot, (struct result){.failure = FAILURE_SHORTAGE},
                       "out of memory");
        return NULL;
    }
    *attempt = (struct attempt){.call = call, .slot = action->slot, .number = action->number};
    attempt->url = replica_of(attempt)->url->index;
    if (fault_is_possible(call)) {
        attempt->fault = fault_draw(call, action);
    }
    if (attempt->fault) {
        retry_on_fault(&call->retry, action->slot);
    } else {
        acquire(attempt, action->fresh, avoid);
    }
    return attempt;
}

/* Where streams share a connection, the fate of one says nothing against it. */
static int64_t pool_idle_us(const struct attempt *attempt)
{
    return is_multiplexed(&attempt->lease) ? policy_of(attempt)->timeouts.pool_idle_us
                                           : attempt->pool_idle_us;
}

void attempt_free(struct attempt *attempt)
{
    if (attempt) {
        if (!attempt->fault || attempt->fault->settings.delay_us > 0) {
            pool_release(&attempt->lease, pool_idle_us(attempt));
        }
        free(attempt->fault);
        relay_fini(&attempt->sending);
        screening_fini(&attempt->screening);
        recycle_free(attempt);
    }
}
