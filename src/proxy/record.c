/* Log lines and counts. No line holds a query, a field's value or a body. */
#include "proxy/record.h"

#include "observe/log.h"

static struct str without_query(struct str target)
{
    struct str path = str_cut(&target, '?');
    return str_cut(&path, '#');
}

static const char *upstream_name(const struct exchange *exchange)
{
    return exchange->target.upstream->name;
}

/* An attempt can be undone while it is dialing, so it is counted once it is over. */
static void count_attempts(struct exchange *exchange)
{
    for (; exchange->earlier_attempts < exchange->retry.attempts; exchange->earlier_attempts++) {
        tally_attempt(&exchange->target.upstream->tally);
    }
}

void record_action(struct exchange *exchange, const struct retry_action *action)
{
    struct tally *tally = &exchange->target.upstream->tally;
    if (action->verb == RETRY_BACKOFF) {
        count_attempts(exchange);
        tally_retry(tally, result_outcome(&exchange->retry.last));
    } else if (action->verb == RETRY_SEND && action->kind == SEND_HEDGE) {
        tally_hedge(tally);
    }
}

void record_retry(const struct exchange *exchange, int64_t delay_us)
{
    const struct retry *retry = &exchange->retry;
    char reason[RESULT_NAME_SIZE];
    LOG(LEVEL_INFO, "retry", LOG_TEXT("upstream", upstream_name(exchange)),
        LOG_STR("method", exchange->request->method), LOG_NUMBER("attempt", retry->attempts),
        LOG_TEXT("reason", outcome_name(result_outcome(&retry->last), reason)),
        LOG_NUMBER("delay_ms", delay_us / MILLISECOND_US));
}

void record_stop(const struct exchange *exchange, int status, const char *cause)
{
    struct upstream *upstream = exchange->target.upstream;
    enum stop stop = exchange->retry.stop;
    struct log_field fields[6] = {
        LOG_TEXT("upstream", upstream->name),
        LOG_STR("method", exchange->request->method),
        LOG_NUMBER("attempts", exchange->retry.attempts),
        LOG_NUMBER("status", status),
    };
    size_t count = 4;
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

void record_cut(const struct exchange *exchange, const char *cause)
{
    LOG(LEVEL_WARN, "cut", LOG_TEXT("upstream", upstream_name(exchange)),
        LOG_STR("method", exchange->request->method), LOG_NUMBER("bytes", exchange->download.moved),
        LOG_TEXT("cause", cause));
}

static void log_access(const struct exchange *exchange)
{
    int64_t duration_us = loop_now_us() - exchange->retry.waiter.arrived_us;
    LOG(LEVEL_INFO, "access", LOG_TEXT("upstream", upstream_name(exchange)),
        LOG_STR("method", exchange->request->method),
        LOG_STR("path", without_query(exchange->target.path)),
        LOG_NUMBER("status", exchange->status),
        LOG_TEXT("outcome", request_outcome_name(exchange->outcome)),
        LOG_NUMBER("attempts", exchange->retry.attempts),
        LOG_NUMBER("bytes", exchange->download.moved),
        LOG_NUMBER("duration_ms", duration_us / MILLISECOND_US));
}

void record_end(struct exchange *exchange)
{
    struct upstream *upstream = exchange->target.upstream;
    /* The time that a body takes is its size's doing, and would drown the upstream's latency. */
    int64_t end_us = exchange->status != 0 ? exchange->committed_us : loop_now_us();
    upstream_lock(upstream);
    retry_fini(&exchange->retry);
    count_attempts(exchange);
    tally_request(&upstream->tally, exchange->outcome, end_us - exchange->retry.waiter.arrived_us);
    upstream_unlock(upstream);
    if (exchange->snapshot->config->log.access) {
        log_access(exchange);
    }
}

void record_refusal(const struct config *config, const struct head *request, struct str path,
                    const struct problem *problem)
{
    metric_add(METRIC_REQUESTS_REFUSED, 1);
    LOG(problem->status >= 500 ? LEVEL_WARN : LEVEL_INFO, "refused",
        LOG_NUMBER("status", problem->status), LOG_TEXT("cause", problem->cause));
    if (request && config->log.access) {
        LOG(LEVEL_INFO, "access", LOG_STR("method", request->method),
            LOG_STR("path", path.len > 0 ? without_query(path) : STR("")),
            LOG_NUMBER("status", problem->status),
            LOG_TEXT("outcome", request_outcome_name(REQUEST_REJECTED)));
    }
}
