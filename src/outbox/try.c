/* Drives a try's call, and reads its answer only so that the connection can be used again. */
#include "outbox/try.h"

#include "io/deadline.h"
#include "observe/metrics.h"
#include "trace/trace.h"

#include <stdio.h>
#include <stdlib.h>

/* A place among an upstream's attempts is soon free again. */
#define CROWDED_WAIT_US (50 * MILLISECOND_US)
#define READ_FOR_US SECOND_US

enum {
    MAX_READ_BYTES = 64 * 1024
};

static struct try_outcome put_off(int64_t wait_us)
{
    return (struct try_outcome){.verdict = TRY_PUT_OFF, .wait_us = wait_us};
}

static struct try_outcome outcome_of_failure(const struct call *call)
{
    const struct retry *retry = &call->state.retry;
    if (retry->attempts > 0 || retry->last.failure == FAILURE_DENIED) {
        struct result result = retry->last;
        result.failure = result.failure == FAILURE_NONE ? FAILURE_SHORTAGE : result.failure;
        return schedule_judge(&result);
    }
    bool crowded = retry->stop == STOP_OVERLOADED && retry->last.failure != FAILURE_SHORTAGE;
    return put_off(crowded ? CROWDED_WAIT_US
                           : time_max(call->retry_after_ms * MILLISECOND_US, SECOND_US));
}

static const char *cause_of(const struct call *call)
{
    if (call->status == CALL_BODY_FAILED) {
        return "the body could not be read from the store";
    }
    if (call_cause(call)) {
        return call_cause(call);
    }
    return call->state.retry.last.failure == FAILURE_TIMEOUT ? "no answer came in time"
                                                             : "no answer";
}

static enum request_outcome tallied_as(const struct delivery_try *try)
{
    if (try->outcome.verdict == TRY_PUT_OFF) {
        return try->call.status == CALL_PENDING ? REQUEST_CANCELLED : REQUEST_REJECTED;
    }
    return try->call.state.retry.succeeded ? REQUEST_SUCCESS : REQUEST_FAILURE;
}

static void log_failure(const struct delivery_try *try)
{
    const struct request *request = &try->stored.request;
    LOG_REQUEST(request, LEVEL_INFO, "try failed", LOG_TEXT("upstream", try->upstream),
                LOG_TEXT("delivery", try->stored.id_text), LOG_STR("method", request->head->method),
                try->cause ? LOG_TEXT("cause", try->cause)
                           : LOG_NUMBER("status", try->outcome.status));
}

static void end(struct delivery_try *try)
{
    enum request_outcome outcome = tallied_as(try);
    int64_t until_us = try->answered_us ? try->answered_us : loop_now_us();
    call_finish(&try->call, outcome, until_us - try->started_us);
    trace_end(&try->stored.request, &(struct request_ending){
                                        .upstream = try->upstream,
                                        .status = try->outcome.status,
                                        .outcome = outcome,
                                        .stop = try->call.state.retry.stop,
                                        .cause = try->cause,
                                        .delivery = str_from(try->stored.id_text),
                                        .background = true,
                                    });
    metric_add(METRIC_OUTBOX_TRIES, try->outcome.verdict != TRY_PUT_OFF);
    if (try->outcome.verdict != TRY_PUT_OFF && try->outcome.verdict != TRY_DELIVERED) {
        log_failure(try);
    }
    call_fini(&try->call);
    upload_fini(&try->upload);
    pieces_fini(&try->body);
    stored_fini(&try->stored);
    task_fini(&try->task);
    try->ended = true;
    task_wake(try->scheduler);
}

/* Whether there is more of the response that is worth waiting for. */
static bool read_response(struct delivery_try *try)
{
    struct stream *body = &try->call.body;
    while (try->call.state.additions.offset < MAX_READ_BYTES) {
        struct str data;
        enum stream_status status = body->ops->peek(body, &data);
        if (status != STREAM_OK) {
            return status == STREAM_AGAIN &&
                   !task_is_due(&try->task, try->answered_us + READ_FOR_US);
        }
        body->ops->consume(body, data.len);
    }
    return false;
}

/* A server may say 2xx first and read afterwards, and must then still get all of the body. */
static bool is_still_sending(struct delivery_try *try)
{
    int64_t idle_at_us = call_upload_moved_us(&try->call) + call_idle_us(&try->call.state);
    return try->outcome.verdict == TRY_DELIVERED && relay_is_open(call_upload_status(&try->call)) &&
           !task_is_due(&try->task, idle_at_us);
}

static void run(struct task *task)
{
    struct delivery_try *try = CONTAINER_OF(task, struct delivery_try, task);
    enum call_status status = call_poll(&try->call);
    if (status == CALL_PENDING) {
        return;
    }
    if (status == CALL_ANSWERED && !try->answered_us) {
        try->answered_us = loop_now_us();
        try->outcome = schedule_judge(&try->call.state.retry.last);
    }
    if (!try->answered_us) {
        try->outcome = outcome_of_failure(&try->call);
        try->cause = cause_of(&try->call);
    } else if (status == CALL_ANSWERED && (is_still_sending(try) || read_response(try))) {
        return;
    }
    end(try);
}

/* At most one piece of the body is kept, so that memory is bounded. */
static void start_upload(struct delivery_try *try, struct call_context *context,
                         struct store *store)
{
    struct stored *stored = &try->stored;
    pieces_init(&try->body, store, stored->id, stored->head->body_length, stored->first_piece,
                &try->task);
    stored->first_piece = NULL;
    upload_init(&try->upload, &try->body.stream, stored->head, PIECE_SIZE, &context->process,
                &try->task);
    /* There is no client whose leaving it could discover. */
    try->upload.read_ahead = true;
}

void try_start(struct delivery_try *try, struct call_context *context, struct store *store,
               struct task *scheduler)
{
    struct request *request = &try->stored.request;
    try->scheduler = scheduler;
    try->started_us = loop_now_us();
    try->outcome = put_off(0);
    snprintf(try->upstream, sizeof try->upstream, "%s", try->stored.destination.upstream->name);
    task_init(&try->task, run);
    start_upload(try, context, store);
    request->context = context;
    request->task = &try->task;
    request->upload = &try->upload;
    trace_begin(request, request_id_new());
    call_init(&try->call, request, try->stored.destination);
    try->stored.destination = (struct destination){0};
    request_facts_background(&try->call.state.retry.facts);
    task_wake(&try->task);
}

void try_cancel(struct delivery_try *try)
{
    if (try->ended) {
        return;
    }
    if (is_still_sending(try)) {
        try->outcome = put_off(0);
    }
    end(try);
}

void try_time_out(struct delivery_try *try)
{
    try->outcome = (struct try_outcome){.verdict = TRY_FAILED};
    try->cause = "no answer came, and every place for a try was taken";
    end(try);
}

void try_free(struct delivery_try *try)
{
    list_remove(&try->link);
    stored_fini(&try->stored);
    free(try);
}
