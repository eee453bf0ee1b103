/* The name of each stop reason, and what a person can do about it. */
#include "policy/stop.h"

static const struct {
    const char *name;
    const char *advice;
} stops[STOP_COUNT] = {
    [STOP_NONE] = {"none", "This outcome is not one that retry.conditions retries."},
    [STOP_TOLD_NOT_TO] = {"told-not-to",
                          "The upstream asked for no retry, with X-Should-Retry or "
                          "Stripe-Should-Retry, or a rule in retry.rules says to stop."},
    [STOP_NOT_IDEMPOTENT] = {"not-idempotent",
                             "The request may have run and is not safe to repeat; send an "
                             "Idempotency-Key, or see retry.idempotency_key and retry.methods."},
    [STOP_BODY_TOO_LARGE] = {"body-too-large", "The body could not be kept for another attempt; "
                                               "raise retry.max_body or process.replay_disk."},
    [STOP_MAX_RETRIES] =
        {"max-retries", "Every allowed attempt failed; retry.max_retries sets how many there are."},
    [STOP_RETRY_AFTER] =
        {"retry-after", "The upstream asked for a longer wait than retry.max_retry_after allows."},
    [STOP_DEADLINE] = {"deadline", "The request ran out of time; raise timeouts.total, or the "
                                   "Retryd-Timeout-Ms that it carried."},
    [STOP_BREAKER_OPEN] =
        {"breaker-open", "Requests like this one keep failing, or the breaker was forced open; see "
                         "breaker.open, breaker.consecutive_failures and breaker.failure_ratio."},
    [STOP_BUDGET] = {"budget", "The upstream's retry budget is spent; see budget.ratio, "
                               "budget.burst and budget.min_per_second."},
    [STOP_THROTTLED] = {"throttled", "The upstream is turning requests like this one down, so it "
                                     "was not sent; see throttle.hold and throttle.k."},
    [STOP_OVERLOADED] = {"overloaded",
                         "The upstream has more requests than it can answer in time, too many wait "
                         "for it, or retryd is short of descriptors or memory; see "
                         "limits.max_concurrent and limits.max_waiting."},
    [STOP_CLIENT_LEFT] =
        {"client-left",
         "The client closed its side of the connection; keep it open until the response arrives."},
};

const char *stop_name(enum stop stop)
{
    return stops[stop].name;
}

const char *stop_advice(enum stop stop)
{
    return stops[stop].advice;
}
