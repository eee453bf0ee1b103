/* Log lines, counts and the ends of timelines. No line holds a query, a field's value or a body. */
#include "proxy/record.h"

#include "observe/events.h"
#include "observe/metrics.h"
#include "proxy/reply.h"
#include "trace/tail.h"
#include "trace/trace.h"

static struct log_field upstream_of(const struct call *call)
{
    return LOG_TEXT("upstream", call->state.destination.upstream->name);
}

static struct log_field method_of(const struct call *call)
{
    return LOG_STR("method", call->state.request->head->method);
}

/* The status that the client sees, given the HTTP status of its answer, or 0 without one. */
static enum grpc_code grpc_code_seen(const struct call *call, int status)
{
    const struct retry *retry = &call->state.retry;
    if (!retry->facts.grpc) {
        return GRPC_NO_CODE;
    }
    if (status == 0) {
        return GRPC_CANCELLED;
    }
    /* The answer is retryd's own, or it broke off and retryd ended it. */
    if (status != retry->last.status) {
        return reply_grpc_code(status, retry->stop);
    }
    if (status != 200) {
        return grpc_code_of_http(status);
    }
    return retry->last.grpc != 0 ? retry->last.grpc - 1 : GRPC_CANCELLED;
}

static struct log_field grpc_of(enum grpc_code code)
{
    return LOG_TEXT("grpc", grpc_code_label(code));
}

void record_grpc_call(const struct call *call, int status)
{
    struct upstream *upstream = call->state.destination.upstream;
    upstream_lock(upstream);
    tally_grpc_call(&upstream->tally, grpc_code_seen(call, status));
    upstream_unlock(upstream);
}

void record_stop(const struct call *call, int status, const char *cause)
{
    struct upstream *upstream = call->state.destination.upstream;
    enum stop stop = call->state.retry.stop;
    enum grpc_code grpc = grpc_code_seen(call, status);
    struct log_field fields[8] = {
        upstream_of(call),
        method_of(call),
        LOG_NUMBER("attempts", call->state.retry.attempts),
        LOG_NUMBER("status", status),
    };
    size_t count = 4;
    if (grpc != GRPC_NO_CODE) {
        fields[count++] = grpc_of(grpc);
    }
    if (stop != STOP_NONE) {
        fields[count++] = LOG_TEXT("reason", stop_name(stop));
        upstream_lock(upstream);
        tally_stop(&upstream->tally, upstream->name, stop, status, grpc);
        upstream_unlock(upstream);
    }
    if (cause) {
        fields[count++] = LOG_TEXT("cause", cause);
    }
    if (call->state.retry.last.fault) {
        fields[count++] = LOG_TEXT("fault", "true");
    }
    request_log(call->state.request, LEVEL_WARN, stop != STOP_NONE ? "stop" : "failed", fields,
                count);
}

void record_cut(const struct call *call, const char *cause)
{
    LOG_REQUEST(call->state.request, LEVEL_WARN, "cut", upstream_of(call), method_of(call),
                LOG_NUMBER("bytes", call->state.additions.offset), LOG_TEXT("cause", cause));
}

static void log_access(const struct request *request, const struct request_ending *ending,
                       int attempts, int64_t arrived_us)
{
    struct log_field fields[MAX_REQUEST_LOG_FIELDS] = {
        LOG_TEXT("upstream", ending->upstream),
        LOG_STR("method", request->head->method),
        LOG_STR("path", request_path_without_query(request)),
        LOG_NUMBER("status", ending->status),
        LOG_TEXT("outcome", request_outcome_name(ending->outcome)),
        LOG_NUMBER("attempts", attempts),
        LOG_NUMBER("bytes", ending->bytes),
        LOG_NUMBER("duration_ms", (loop_now_us() - arrived_us) / MILLISECOND_US),
    };
    size_t count = 8;
    if (ending->grpc != 0) {
        fields[count++] = grpc_of(ending->grpc - 1);
    }
    if (ending->delivery.len > 0) {
        fields[count++] = LOG_STR("delivery", ending->delivery);
    }
    if (ending->replayed) {
        fields[count++] = LOG_TEXT("replayed", "true");
    }
    if (ending->cause) {
        fields[count++] = LOG_TEXT("cause", ending->cause);
    }
    request_log(request, LEVEL_INFO, "access", fields, count);
}

void record_begin(struct request *request, const struct downstream *downstream)
{
    trace_begin(request, downstream->id);
    if (request->timeline) {
        request->timeline->secure = downstream->client->secure;
    }
}

void record_end(struct request *request, const struct call *call, int status,
                enum request_outcome outcome)
{
    const struct retry *retry = &call->state.retry;
    if (!request->timeline && tail_is_open()) {
        trace_begin_late(request, retry->waiter.arrived_us, call_attempts(call));
    }
    if (!request->timeline && !log_has_access()) {
        return;
    }
    struct request_ending ending = {
        .upstream = call->state.destination.upstream->name,
        .status = status,
        .outcome = outcome,
        .stop = retry->stop,
        .cause = call->body.cause,
        .bytes = call->state.additions.offset,
        .grpc = (uint8_t)(grpc_code_seen(call, status) + 1),
        .cut = call->response && call->status == CALL_FAILED,
    };
    if (log_has_access()) {
        log_access(request, &ending, call_attempts(call), retry->waiter.arrived_us);
    }
    trace_end(request, &ending);
}

void record_answer(const struct request *request, const struct downstream *downstream,
                   const struct request_ending *ending, int64_t arrived_us)
{
    struct request traced = *request;
    record_begin(&traced, downstream);
    if (traced.timeline) {
        traced.timeline->start_us = arrived_us;
    }
    if (log_has_access()) {
        log_access(&traced, ending, 0, arrived_us);
    }
    trace_end(&traced, ending);
}

void record_refused(const struct request *request, const struct problem *problem)
{
    struct request traced = *request;
    struct request_ending ending = {.status = problem->status,
                                    .outcome = REQUEST_REJECTED,
                                    .stop = problem->stop,
                                    .cause = problem->cause};
    if (request->head) {
        trace_begin(&traced, request->id);
    }
    metric_add(METRIC_REQUESTS_REFUSED, 1);
    events_record_refusal(problem->status, problem->cause);
    LOG_REQUEST(&traced, problem->status >= 500 ? LEVEL_WARN : LEVEL_INFO, "refused",
                LOG_NUMBER("status", problem->status), LOG_TEXT("cause", problem->cause));
    if (request->head && log_has_access()) {
        LOG_REQUEST(&traced, LEVEL_INFO, "access", LOG_STR("method", request->head->method),
                    LOG_STR("path", request_path_without_query(request)),
                    LOG_NUMBER("status", problem->status),
                    LOG_TEXT("outcome", request_outcome_name(ending.outcome)));
    }
    trace_end(&traced, &ending);
}
