/* The states of an attempt: one function for each. */
#include "proxy/attempt.h"

#include "proxy/heads.h"

#include <stdlib.h>

#define MAX_HOLD_US SECOND_US

enum {
    INTERIMS_A_TURN = 16
};

static void report_failure(struct exchange *exchange, int slot, struct result result,
                           const char *cause)
{
    exchange->cause = cause;
    exchange->cause_failure = result.failure;
    retry_on_result(&exchange->retry, slot, result);
}

static void fail(struct attempt *attempt, enum failure failure, const char *cause)
{
    struct result result = {.failure = failure};
    const struct connection *connection = attempt->connection;
    result_heed(&result, &attempt->result);
    if (connection) {
        result.sent = connection->stream->sent;
        result.stale =
            connection->reused && !connection->stream->received && failure == FAILURE_RESET;
    }
    attempt->state = ATTEMPT_ENDED;
    report_failure(attempt->exchange, attempt->slot, result, cause);
}

static void fail_as_stream(struct attempt *attempt)
{
    const struct stream *stream = attempt->connection->stream;
    fail(attempt, stream->failure, stream->cause);
}

static void finish(struct attempt *attempt)
{
    attempt->state = ATTEMPT_ENDED;
    retry_on_result(&attempt->exchange->retry, attempt->slot, attempt->result);
}

static void report_phase(struct attempt *attempt, enum attempt_phase phase)
{
    retry_on_phase(&attempt->exchange->retry, attempt->slot, phase, loop_now_us());
}

/* ---- Getting a connection ---- */

static uint64_t pinned_id(const struct exchange *exchange)
{
    return exchange->client->pinned ? exchange->client->id : 0;
}

static void begin_asking(struct attempt *attempt)
{
    struct exchange *exchange = attempt->exchange;
    struct stream *stream = attempt->connection->stream;
    if (exchange->target.connect) {
        attempt->result = (struct result){.status = 200};
        finish(attempt);
        return;
    }
    if (heads_write_request(exchange, stream, attempt->endpoint, attempt->number) != STREAM_OK) {
        fail_as_stream(attempt);
        return;
    }
    cursor_init(&attempt->cursor, &exchange->upload);
    relay_init(&attempt->sending, &attempt->cursor.stream, stream, &exchange->intake->proxy->pipes);
    attempt->state = ATTEMPT_ASKING;
}

static void begin_dialing(struct attempt *attempt)
{
    struct exchange *exchange = attempt->exchange;
    attempt->dial =
        dial_new(attempt->endpoint, exchange->target.connect, exchange->intake->proxy->resolver,
                 exchange->target.policy->timeouts.connect_us, &exchange->task);
    if (!attempt->dial) {
        fail(attempt, FAILURE_SHORTAGE, "out of memory");
    }
}

static void reach(struct attempt *attempt, struct endpoint *endpoint, bool fresh)
{
    struct exchange *exchange = attempt->exchange;
    attempt->endpoint = endpoint;
    if (!fresh && !exchange->target.connect) {
        attempt->connection = pool_take(&exchange->intake->proxy->pool, endpoint,
                                        pinned_id(exchange), &exchange->task);
    }
    if (attempt->connection) {
        begin_asking(attempt);
    } else {
        begin_dialing(attempt);
    }
}

static void on_dialed(struct attempt *attempt, const struct dial_result *result)
{
    struct exchange *exchange = attempt->exchange;
    attempt->connection =
        pool_adopt(&exchange->intake->proxy->pool, attempt->endpoint, pinned_id(exchange), result,
                   (size_t)exchange->snapshot->config->process.max_head);
    if (!attempt->connection) {
        fail(attempt, FAILURE_SHORTAGE, "out of memory");
        return;
    }
    report_phase(attempt, PHASE_CONNECTED);
    begin_asking(attempt);
}

/* A refusal costs the upstream nothing, so the next replica is dialed within the same attempt. */
static void on_dial_failed(struct attempt *attempt, const struct dial_result *result)
{
    struct exchange *exchange = attempt->exchange;
    if (result->failure == FAILURE_SHORTAGE && pool_close_idle(&exchange->intake->proxy->pool)) {
        begin_dialing(attempt);
        return;
    }
    if (result->failure != FAILURE_SHORTAGE) {
        target_avoid(attempt->endpoint);
    }
    struct endpoint *next = result->failure == FAILURE_REFUSED
                                ? target_choose(&exchange->target, &attempt->dialed)
                                : NULL;
    if (next) {
        reach(attempt, next, false);
    } else {
        fail(attempt, result->failure, result->cause);
    }
}

static void run_dialing(struct attempt *attempt)
{
    while (attempt->state == ATTEMPT_DIALING) {
        struct dial *dial = attempt->dial;
        struct dial_result result;
        enum stream_status status = dial_advance(dial, &result);
        if (status == STREAM_AGAIN) {
            return;
        }
        attempt->dial = NULL;
        if (status == STREAM_OK) {
            on_dialed(attempt, &result);
        } else {
            on_dial_failed(attempt, &result);
        }
        dial_free(dial);
    }
}

/* ---- Sending the request ---- */

enum flow attempt_send(struct attempt *attempt)
{
    if (attempt->flow != FLOW_ENDED) {
        attempt->flow = relay_drain(&attempt->sending, &attempt->exchange->task);
    }
    return attempt->flow;
}

bool attempt_is_starved(const struct attempt *attempt)
{
    return attempt->state == ATTEMPT_ASKING && attempt->flow == FLOW_STARVED &&
           !attempt->exchange->upload.expecting;
}

/* After a failed write it goes on: the upstream may have answered first, and reading will tell. */
static void send_request(struct attempt *attempt)
{
    struct exchange *exchange = attempt->exchange;
    const struct stream *stream = attempt->connection->stream;
    enum flow flow = attempt_send(attempt);
    if (flow == FLOW_SOURCE_FAILED && !exchange->upload.failed) {
        fail(attempt, FAILURE_SHORTAGE, "the kept body could not be read");
    } else if (flow == FLOW_SINK_FAILED && stream->failure == FAILURE_SHORTAGE) {
        fail_as_stream(attempt);
    } else if (flow == FLOW_BLOCKED && exchange_is_idle(exchange, attempt->sending.moved_us)) {
        fail(attempt, FAILURE_TIMEOUT, "the upstream read nothing for timeouts.idle");
    } else if (stream->sent) {
        bool more = flow == FLOW_BLOCKED || attempt_is_starved(attempt);
        report_phase(attempt, more ? PHASE_SENDING : PHASE_AWAITING);
    }
}

/* ---- Reading the response ---- */

/* A client that is not reading misses them: they are hints, and must not pile up. */
static void relay_interim(struct attempt *attempt, const struct head *response)
{
    struct exchange *exchange = attempt->exchange;
    struct stream *client = exchange->stream;
    bool go_ahead = response->status == 100;
    if (exchange->status != 0 || exchange->request->version == 10 ||
        (go_ahead && exchange->continued) || client->ops->flush(client) != STREAM_OK ||
        heads_write_interim(exchange, response) != STREAM_OK) {
        return;
    }
    client->ops->flush(client);
    if (go_ahead && exchange->upload.expecting) {
        exchange->upload.expecting = false;
        attempt->sending.moved_us = loop_now_us();
        report_phase(attempt, PHASE_SENDING);
    }
    exchange->continued |= go_ahead;
}

/* One that is likely to be discarded is not, so that its body never delays the retry. */
static bool is_worth_holding(const struct attempt *attempt)
{
    const struct retry_settings *settings = &attempt->exchange->target.policy->retry;
    const struct head *response = attempt->response;
    return response->body_length > 0 && response->body_length <= settings->hold_response &&
           attempt->exchange->status == 0 && attempt->result.advice != ADVICE_RETRY &&
           !attempt->result.stale && !outcome_set_has(&settings->conditions, response->status) &&
           !outcome_set_has(&settings->unprocessed_statuses, response->status);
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

static void on_response(struct attempt *attempt, struct head *response)
{
    struct exchange *exchange = attempt->exchange;
    attempt->response = response;
    if (response->status == 101 && (!exchange->request->upgrade || attempt->flow != FLOW_ENDED)) {
        fail(attempt, FAILURE_MALFORMED, "the upstream switched protocols unasked");
        return;
    }
    if (response->codings.len > 0 && exchange->request->version == 10) {
        fail(attempt, FAILURE_MALFORMED, "the response has a transfer coding that HTTP/1.0 lacks");
        return;
    }
    attempt->pool_idle_us =
        time_min(exchange->target.policy->timeouts.pool_idle_us, keep_alive_us(response));
    attempt->result = classify_response(response, attempt->connection->reused, loop_wall_us());
    if (!is_worth_holding(attempt)) {
        finish(attempt);
        return;
    }
    int64_t now_us = loop_now_us();
    attempt->hold_until_us =
        now_us + time_min(MAX_HOLD_US, retry_time_left_us(&exchange->retry, now_us));
    attempt->state = ATTEMPT_HOLDING;
    report_phase(attempt, PHASE_RECEIVING);
}

static void read_response(struct attempt *attempt)
{
    struct stream *stream = attempt->connection->stream;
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
        relay_interim(attempt, response);
        free(response);
    }
    task_yield(&attempt->exchange->task);
}

static void run_holding(struct attempt *attempt)
{
    struct stream *stream = attempt->connection->stream;
    attempt_send(attempt);
    enum stream_status status = stream->ops->hold(stream);
    if (status == STREAM_FAILED) {
        fail_as_stream(attempt);
    } else if (status == STREAM_OK || exchange_is_past(attempt->exchange, attempt->hold_until_us)) {
        finish(attempt);
    }
}

void attempt_advance(struct attempt *attempt)
{
    run_dialing(attempt);
    if (attempt->state == ATTEMPT_ASKING) {
        send_request(attempt);
    }
    if (attempt->state == ATTEMPT_ASKING) {
        read_response(attempt);
    }
    if (attempt->state == ATTEMPT_HOLDING) {
        run_holding(attempt);
    }
}

struct attempt *attempt_start(struct exchange *exchange, const struct retry_action *action)
{
    struct attempt *attempt = malloc(sizeof *attempt);
    if (!attempt) {
        report_failure(exchange, action->slot, (struct result){.failure = FAILURE_SHORTAGE},
                       "out of memory");
        return NULL;
    }
    *attempt =
        (struct attempt){.exchange = exchange, .slot = action->slot, .number = action->number};
    reach(attempt, target_choose(&exchange->target, &attempt->dialed), action->fresh);
    return attempt;
}

void attempt_free(struct attempt *attempt)
{
    if (!attempt) {
        return;
    }
    if (attempt->connection) {
        pool_give_back(attempt->connection, attempt->pool_idle_us);
    }
    relay_fini(&attempt->sending);
    dial_free(attempt->dial);
    free(attempt->response);
    free(attempt);
}
