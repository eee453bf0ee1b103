/* The counts and log lines of retries, hedges, resends and fallbacks. */
#include "call/record.h"

#include "observe/log.h"

void record_attempts(struct upstream *upstream, const struct retry *retry, int *counted)
{
    for (; *counted < retry->attempts; ++*counted) {
        tally_attempt(&upstream->tally);
    }
}

static bool sends(const struct retry_action *action, enum send_kind kind)
{
    return action->verb == RETRY_SEND && action->kind == kind;
}

static bool is_served_beside_breaker(const struct upstream *upstream, const struct retry *retry)
{
    return !list_is_empty(&upstream->protection.scopes.tripped) &&
           result_is_success(&retry->last, &retry->policy->retry);
}

void record_action(struct upstream *upstream, const struct retry *retry,
                   const struct retry_action *action, int *counted)
{
    if (action->verb == RETRY_BACKOFF) {
        record_attempts(upstream, retry, counted);
        tally_retry(&upstream->tally, result_outcome(&retry->last));
        upstream->tally.free_retries += action->free;
    } else if (action->verb == RETRY_COMMIT) {
        upstream->tally.served_beside_breaker += is_served_beside_breaker(upstream, retry);
    } else if (sends(action, SEND_HEDGE)) {
        tally_hedge(&upstream->tally);
    } else if (sends(action, SEND_STALE)) {
        tally_resend(&upstream->tally);
    }
}

void record_fallback(struct upstream *upstream)
{
    upstream_lock(upstream);
    upstream->tally.fallbacks++;
    upstream_unlock(upstream);
}

void record_log_action(const struct upstream *upstream, const struct head *request,
                       const struct retry *retry, const struct retry_action *action)
{
    char reason[RESULT_NAME_SIZE];
    if (action->verb == RETRY_BACKOFF) {
        LOG(LEVEL_INFO, "retry", LOG_TEXT("upstream", upstream->name),
            LOG_STR("method", request->method), LOG_NUMBER("attempt", retry->attempts),
            LOG_TEXT("reason", outcome_name(result_outcome(&retry->last), reason)),
            LOG_NUMBER("delay_ms", action->delay_us / MILLISECOND_US));
    } else if (sends(action, SEND_STALE)) {
        LOG(LEVEL_INFO, "resend", LOG_TEXT("upstream", upstream->name),
            LOG_STR("method", request->method));
    }
}
