/* Whether a failed attempt is retried: the tests, in the order that gives the stop reason. */
#include "policy/backoff.h"
#include "policy/machine.h"

static bool is_unprocessed(const struct retry *retry, const struct result *result)
{
    return result->failure == FAILURE_NONE &&
           (result->advice == ADVICE_RETRY ||
            outcome_set_has(&retry->policy->retry.unprocessed_statuses, result->status));
}

/* The 409 may only mean that another attempt with the same key is still running. */
static bool met_own_attempt(const struct retry *retry, const struct slot *slot)
{
    bool both = retry->slots[0].state != SLOT_EMPTY && retry->slots[1].state != SLOT_EMPTY;
    return slot->result.status == 409 && retry->facts.keyed &&
           (retry->in_doubt || slot->hedge || both);
}

/* It would have been resent at once, whatever the conditions, but the server asked for a wait. */
static bool is_put_off(const struct retry *retry, const struct result *result)
{
    return result->stale && !retry->resent && result->retry_after_us > 0;
}

bool verdict_wants_retry(const struct retry *retry, const struct slot *slot)
{
    int outcome = result_outcome(&slot->result);
    return outcome != 0 && (outcome_set_has(&retry->policy->retry.conditions, outcome) ||
                            is_unprocessed(retry, &slot->result) || met_own_attempt(retry, slot) ||
                            is_put_off(retry, &slot->result));
}

bool verdict_is_safe(const struct retry *retry, const struct result *result)
{
    if (!result->sent || request_is_repeatable(&retry->facts) || is_unprocessed(retry, result)) {
        return true;
    }
    /* A conditional write that may have run unseen would meet its own change, and get a 412. */
    return retry->facts.listed_method && result->failure == FAILURE_NONE;
}

static enum stop test_request(const struct retry *retry)
{
    const struct retry_settings *settings = &retry->policy->retry;
    if (retry->last.advice == ADVICE_STOP) {
        return STOP_TOLD_NOT_TO;
    }
    if (!verdict_is_safe(retry, &retry->last)) {
        return STOP_NOT_IDEMPOTENT;
    }
    if (retry->body_lost) {
        return STOP_BODY_TOO_LARGE;
    }
    if (retry->retries >= settings->max_retries) {
        return STOP_MAX_RETRIES;
    }
    if (retry->last.retry_after_us > time_min(settings->max_retry_after_us, NEVER_US - 1)) {
        return STOP_RETRY_AFTER;
    }
    return STOP_NONE;
}

/* These can change while the fleet is asked for a token, so they are run again after each wait. */
static enum stop test_moment(struct retry *retry, int64_t now_us)
{
    if (machine_client_left(retry)) {
        return STOP_CLIENT_LEFT;
    }
    if (time_max(retry->retry_at_us - now_us, 0) >= retry_time_left_us(retry, now_us)) {
        return STOP_DEADLINE;
    }
    if (!breaker_allows(&retry->protection->breaker, false, now_us)) {
        return STOP_BREAKER_OPEN;
    }
    return machine_start_waiting(retry) ? STOP_NONE : STOP_OVERLOADED;
}

static int64_t draw_delay_us(struct retry *retry, struct rng *rng)
{
    int64_t asked_us = retry->last.retry_after_us;
    if (asked_us > 0) {
        return asked_us + rng_between(rng, 0, asked_us / 5);
    }
    retry->previous_backoff_us =
        backoff_delay_us(&retry->policy->backoff, retry->retries, retry->previous_backoff_us,
                         retry->last.status == 429, rng);
    return retry->previous_backoff_us;
}

void verdict_reach(struct retry *retry, struct turn *turn)
{
    enum stop stop = test_request(retry);
    if (stop != STOP_NONE) {
        machine_settle(retry, stop);
        return;
    }
    retry->delay_us = draw_delay_us(retry, turn->rng);
    retry->retry_at_us = turn->now_us + retry->delay_us;
    retry->state = RETRY_STATE_PAYING;
}

bool state_paying(struct retry *retry, struct turn *turn)
{
    enum stop stop = test_moment(retry, turn->now_us);
    if (stop != STOP_NONE) {
        machine_settle(retry, stop);
        return false;
    }
    enum answer answer = machine_buy_token(retry, turn);
    if (answer == ANSWER_REFUSED) {
        machine_settle(retry, STOP_BUDGET);
    } else if (answer == ANSWER_GRANTED) {
        slot_drop(retry, &retry->slots[retry->current]);
        retry->resent |= is_put_off(retry, &retry->last);
        retry->retries++;
        retry->number = retry->retries + retry->hedged;
        retry->state = RETRY_STATE_GRANTED;
    }
    return answer == ANSWER_PENDING;
}

bool state_granted(struct retry *retry, struct turn *turn)
{
    turn->action.verb = RETRY_BACKOFF;
    turn->action.delay_us = retry->delay_us;
    retry->state = RETRY_STATE_BACKOFF;
    return true;
}
