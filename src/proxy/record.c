/* Log lines and counts. No line holds a query, a field's value or a body. */
#include "proxy/record.h"

#include "observe/log.h"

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

static struct log_field grpc_of(const struct call *call)
{
    int grpc = call->state.retry.last.grpc;
    return LOG_TEXT("grpc", grpc != 0 ? grpc_code_name(grpc - 1) + strlen("grpc-") : "");
}

void record_stop(const struct call *call, int status, const char *cause)
{
    struct upstream *upstream = call->state.destination.upstream;
    enum stop stop = call->state.retry.stop;
    struct log_field fields[7] = {
        upstream_of(call),
        method_of(call),
        LOG_NUMBER("attempts", call->state.retry.attempts),
        LOG_NUMBER("status", status),
    };
    size_t count = 4;
    if (call->state.retry.last.grpc != 0) {
        fields[count++] = grpc_of(call);
    }
    if (stop != STOP_NONE) {
        fields[count++] = LOG_TEXT("reason", stop_name(stop));
        upstream_lock(upstream);
        tally_stop(&upstream->tally, upstream->name, stop, status);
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
    struct log_field fields[] = {
        upstream_of(call),
        method_of(call),
        LOG_STR("path", without_query(call->state.request->path)),
        LOG_NUMBER("status", status),
        LOG_TEXT("outcome", request_outcome_name(outcome)),
        LOG_NUMBER("attempts", call->state.retry.attempts),
        LOG_NUMBER("bytes", call->state.additions.offset),
        LOG_NUMBER("duration_ms", duration_us / MILLISECOND_US),
        grpc_of(call),
    };
    log_write(LEVEL_INFO, "access", fields, COUNT_OF(fields) - (call->state.retry.last.grpc == 0));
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
