/* The states before an attempt: a new request, a backoff, the restart grace and the bulkhead. */
#include "policy/machine.h"

static bool is_first(const struct retry *retry)
{
    return retry->number == 0;
}

static int64_t grace_length_us(const struct retry *retry)
{
    const struct retry_settings *settings = &retry->policy->retry;
    return settings->max_retries > 0 ? settings->restart_grace_us : 0;
}

/* Fails a request that has no reason left to wait. */
static bool give_up(struct retry *retry, int64_t now_us)
{
    if (now_us >= machine_deadline_us(retry)) {
        machine_expire(retry, STOP_DEADLINE);
    } else if (now_us >= retry->cutoff_us) {
        machine_expire(retry, STOP_CLIENT_LEFT);
    } else if (machine_client_left(retry) && !is_first(retry)) {
        machine_fail(retry, STOP_CLIENT_LEFT);
    } else if (retry->body_lost) {
        machine_fail(retry, STOP_BODY_TOO_LARGE);
    }
    return retry->state == RETRY_STATE_FAILED;
}

static bool wait_until(const struct retry *retry, struct turn *turn, int64_t until_us)
{
    return machine_wait(turn,
                        time_min(until_us, time_min(machine_deadline_us(retry), retry->cutoff_us)));
}

/* Fails the request if the breaker would not let its next attempt through. */
static bool pass_breaker(struct retry *retry, int64_t now_us)
{
    if (breaker_allows(&retry->protection->breaker, is_first(retry), now_us)) {
        return true;
    }
    machine_fail(retry, STOP_BREAKER_OPEN);
    return false;
}

static void enter_bulkhead(struct retry *retry)
{
    struct bulkhead *bulkhead = &retry->protection->bulkhead;
    if (!bulkhead_has_place(bulkhead) && !machine_start_waiting(retry)) {
        machine_fail(retry, STOP_OVERLOADED);
        return;
    }
    bulkhead_ask(bulkhead, &retry->waiter);
    retry->state = RETRY_STATE_QUEUED;
}

static void enter_grace(struct retry *retry)
{
    if (!machine_start_waiting(retry)) {
        machine_fail(retry, STOP_OVERLOADED);
        return;
    }
    grace_join(&retry->protection->grace, &retry->waiter, grace_length_us(retry));
    retry->deferred = true;
    retry->state = RETRY_STATE_GRACE;
}

bool admission_is_deferred(const struct retry *retry, int64_t now_us)
{
    return grace_holds(&retry->protection->grace, grace_length_us(retry), now_us);
}

void admission_begin(struct retry *retry, int64_t now_us)
{
    retry->deferred = retry->probing = false;
    if (admission_is_deferred(retry, now_us)) {
        enter_grace(retry);
    } else {
        enter_bulkhead(retry);
    }
}

bool state_new(struct retry *retry, struct turn *turn)
{
    if (!pass_breaker(retry, turn->now_us)) {
        return false;
    }
    if (throttle_refuses(&retry->protection->throttle, turn->now_us, turn->rng)) {
        machine_fail(retry, STOP_THROTTLED);
    } else {
        admission_begin(retry, turn->now_us);
    }
    return false;
}

bool state_backoff(struct retry *retry, struct turn *turn)
{
    if (give_up(retry, turn->now_us)) {
        return false;
    }
    if (turn->now_us < retry->retry_at_us) {
        return wait_until(retry, turn, retry->retry_at_us);
    }
    if (pass_breaker(retry, turn->now_us)) {
        admission_begin(retry, turn->now_us);
    }
    return false;
}

bool state_grace(struct retry *retry, struct turn *turn)
{
    if (give_up(retry, turn->now_us)) {
        return false;
    }
    int64_t until_us = NEVER_US;
    enum grace_turn verdict = grace_poll(&retry->protection->grace, &retry->waiter,
                                         grace_length_us(retry), turn->now_us, &until_us);
    if (verdict == GRACE_STAY) {
        return wait_until(retry, turn, until_us);
    }
    retry->probing = verdict == GRACE_PROBE;
    bulkhead_ask(&retry->protection->bulkhead, &retry->waiter);
    retry->state = RETRY_STATE_QUEUED;
    return false;
}

static enum send_kind next_kind(const struct retry *retry)
{
    if (retry->deferred) {
        return SEND_REDIAL;
    }
    return is_first(retry) ? SEND_FIRST : SEND_RETRY;
}

bool state_queued(struct retry *retry, struct turn *turn)
{
    if (give_up(retry, turn->now_us)) {
        return false;
    }
    if (retry->waiter.answer == ANSWER_PENDING) {
        return wait_until(retry, turn, NEVER_US);
    }
    if (!pass_breaker(retry, turn->now_us)) {
        return false;
    }
    /* A probe keeps its place among the waiting, since it will most likely be back. */
    if (!retry->probing) {
        machine_stop_waiting(retry);
    }
    slot_launch(retry, 0, next_kind(retry), turn);
    turn->action.fresh = retry->probing;
    retry->delay_us = hedge_delay_us(retry);
    retry->state = RETRY_STATE_FLYING;
    return true;
}
