/* The life of an exchange, and the endings that its stages share. */
#include "proxy/exchange.h"

#include "proxy/attempt.h"
#include "proxy/delivery.h"
#include "proxy/heads.h"
#include "proxy/record.h"
#include "proxy/trial.h"
#include "proxy/tunnel.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/random.h>

static void exchange_free(struct exchange *exchange)
{
    if (exchange->stage == STAGE_TUNNEL) {
        metric_add(METRIC_TUNNELS, -1);
    } else {
        record_end(exchange);
    }
    for (int i = 0; i < RETRY_SLOTS; i++) {
        attempt_free(exchange->attempts[i]);
    }
    attempt_free(exchange->serving);
    relay_fini(&exchange->download);
    upload_fini(&exchange->upload);
    exchange->stream->ops->close(exchange->stream);
    target_fini(&exchange->target);
    snapshot_release(exchange->snapshot);
    free(exchange->resumable);
    free(exchange->request);
    doorbell_fini(&exchange->doorbell);
    task_fini(&exchange->task);
    list_remove(&exchange->link);
    free(exchange);
}

void exchange_cancel(struct exchange *exchange)
{
    exchange->outcome = REQUEST_CANCELLED;
    exchange_free(exchange);
}

static void run(struct task *task)
{
    struct exchange *exchange = CONTAINER_OF(task, struct exchange, task);
    bool again = true;
    while (again && exchange->stage < STAGE_TUNNEL) {
        again = exchange->stage == STAGE_TRIAL ? trial_run(exchange) : delivery_run(exchange);
    }
    if (exchange->stage == STAGE_DONE ||
        (exchange->stage == STAGE_TUNNEL && !tunnel_run(exchange))) {
        exchange_free(exchange);
    }
}

static void on_turn(struct waiter *waiter)
{
    doorbell_ring(&CONTAINER_OF(waiter, struct exchange, retry.waiter)->doorbell);
}

/* A version 4 UUID, the form that APIs ask for. */
static bool generate_key(char key[KEY_SIZE])
{
    uint16_t parts[8];
    if (getrandom(parts, sizeof parts, 0) != sizeof parts) {
        return false;
    }
    snprintf(key, KEY_SIZE, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", parts[0], parts[1], parts[2],
             parts[3] & 0xfff, (parts[4] & 0x3fff) | 0x8000, parts[5], parts[6], parts[7]);
    return true;
}

/* These schemes authenticate a connection, and not a request. */
static bool authenticates_connection(const struct head *request)
{
    struct str credentials = head_value(request, FIELD_AUTHORIZATION);
    if (credentials.len == 0) {
        return false;
    }
    struct str scheme = str_cut(&credentials, ' ');
    return str_equal_nocase(scheme, STR("NTLM")) || str_equal_nocase(scheme, STR("Negotiate"));
}

bool exchange_start(const struct intake *intake, const struct target *target, struct stream *stream,
                    struct client *client, struct head *request)
{
    const struct policy *policy = target->policy;
    struct request_facts facts = classify_request(&policy->retry, request);
    struct exchange *exchange = malloc(sizeof *exchange);
    if (!exchange) {
        return false;
    }
    *exchange = (struct exchange){
        .intake = intake,
        .client = client,
        .stream = stream,
        .request = request,
        .target = *target,
    };
    if (facts.needs_key && !generate_key(exchange->key)) {
        free(exchange);
        return false;
    }
    client->pinned |= authenticates_connection(request);
    if (client->pinned) {
        exchange->target.first_replica = (uint8_t)(client->id % target->replica_count);
    }
    exchange->snapshot = snapshot_hold(intake->snapshot);
    list_append(&intake->proxy->exchanges, &exchange->link);
    task_init(&exchange->task, run);
    doorbell_init(&exchange->doorbell, &exchange->task);
    upload_init(&exchange->upload, stream, request, policy->retry.max_body,
                &exchange->snapshot->config->process, &exchange->task);
    retry_init(&exchange->retry, policy, &target->upstream->protection, facts, on_turn,
               loop_now_us());
    stream->ops->attach(stream, &exchange->task);
    task_wake(&exchange->task);
    return true;
}

bool exchange_end(struct exchange *exchange, enum request_outcome outcome)
{
    exchange->outcome = outcome;
    exchange->stage = STAGE_DONE;
    return true;
}

bool exchange_fail(struct exchange *exchange, const struct problem *problem, int64_t retry_after_us,
                   enum request_outcome outcome)
{
    if (exchange->status != 0) {
        record_cut(exchange, problem->cause);
        return exchange_end(exchange, outcome);
    }
    struct reply reply;
    reply_init(&reply, exchange->stream, exchange->request);
    reply.last = !exchange->upload.ended;
    reply.retry_after_us = retry_after_us;
    heads_add_verdict(&reply.edits, exchange, problem->stop, NULL);
    reply_problem(&reply, problem);
    exchange->status = problem->status;
    exchange->committed_us = loop_now_us();
    return exchange_end(exchange, outcome);
}

bool exchange_fail_upload(struct exchange *exchange)
{
    const struct stream *stream = exchange->stream;
    struct problem problem = problem_bad_request(stream->cause);
    if (!exchange->upload.failed) {
        problem.status = 408;
        problem.cause = "the request's body stopped coming";
        problem.advice = "See timeouts.idle.";
    } else if (stream->failure == FAILURE_SHORTAGE) {
        problem = problem_of_refusal(REFUSAL_SHORTAGE, stream->cause);
    }
    return exchange_fail(exchange, &problem, 0, REQUEST_CANCELLED);
}

bool exchange_watch_client(struct exchange *exchange, bool thorough)
{
    /* Until then, reading the body tells. */
    if (!exchange->upload.ended) {
        return true;
    }
    enum stream_status status = exchange->stream->ops->watch(exchange->stream, thorough);
    if (status == STREAM_END && exchange->fin_us == 0) {
        exchange->fin_us = loop_now_us();
        retry_on_client_fin(&exchange->retry, exchange->fin_us);
    }
    return status != STREAM_FAILED;
}

bool exchange_is_past(struct exchange *exchange, int64_t limit_us)
{
    if (loop_now_us() >= limit_us) {
        return true;
    }
    task_wake_at(&exchange->task, limit_us);
    return false;
}

bool exchange_is_idle(struct exchange *exchange, int64_t since_us)
{
    return exchange_is_past(exchange, since_us + exchange->target.policy->timeouts.idle_us);
}
