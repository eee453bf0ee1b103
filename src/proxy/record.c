/* Log lines and counts. No line holds a query, a field's value or a body. */
#include "proxy/record.h"

#include "observe/log.h"
#include "proxy/reply.h"

static struct str without_query(struct str target)
{
    struct str path = str_cut(&target, '?');
    return str_cut(&path, '#');
}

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
    return LOG_TEXT("grpc", code != GRPC_NO_CODE ? grpc_code_label(code) : "");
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
    struct log_field fields[7] = {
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
    log_write(LEVEL_WARN, stop != STOP_NONE ? "stop" : "failed", fields, count);
}

void record_cut(const struct call *call, const char *cause)
{
    LOG(LEVEL_WARN, "cut", upstream_of(call), method_of(call),
        LOG_NUMBER("bytes", call->state.additions.offset), LOG_TEXT("cause", cause));
}

void record_access(const struct call *call, int status, enum request_outcome outcome)
{
    int64_t duration_us = loop_now_us() - call->state.retry.waiter.arrived_us;
    enum grpc_code grpc = grpc_code_seen(call, status);
    struct log_field fields[] = {
        upstream_of(call),
        method_of(call),
        LOG_STR("path", without_query(call->state.request->path)),
        LOG_NUMBER("status", status),
        LOG_TEXT("outcome", request_outcome_name(outcome)),
        LOG_NUMBER("attempts", call->state.retry.attempts),
        LOG_NUMBER("bytes", call->state.additions.offset),
        LOG_NUMBER("duration_ms", duration_us / MILLISECOND_US),
        grpc_of(grpc),
    };
    log_write(LEVEL_INFO, "access", fields, COUNT_OF(fields) - (grpc == GRPC_NO_CODE));
}

void record_refusal(const struct head *request, struct str path, const struct problem *problem)
{
    metric_add(METRIC_REQUESTS_REFUSED, 1);
    LOG(problem->status >= 500 ? LEVEL_WARN : LEVEL_INFO, "refused",
        LOG_NUMBER("status", problem->status), LOG_TEXT("cause", problem->cause));
    if (request) {
        LOG(LEVEL_INFO, "access", LOG_STR("method", request->method),
            LOG_STR("path", path.len > 0 ? without_query(path) : STR("")),
            LOG_NUMBER("status", problem->status),
            LOG_TEXT("outcome", request_outcome_name(REQUEST_REJECTED)));
    }
}
