/*
 * The gates before an attempt, in order. Each lets the call pass, refuses it, or has it wait, in
 * which case it is asked again. A gate with a queue also says how to leave that early.
 */
#include "policy/admission.h"

/* The breakers come twice: to refuse before any wait, and because they may open during one. */
enum gate {
    GATE_BACKOFF,
    GATE_BREAKERS,
    GATE_THROTTLE,
    GATE_HOLD,
    GATE_GRACE,
    GATE_LIMITER,
    GATE_BULKHEAD,
    GATE_BREAKERS_AGAIN,
    GATE_COUNT,
};

static const struct ruling PASS = {.answer = ANSWER_GRANTED};

static struct ruling refuse(enum stop stop)
{
    return (struct ruling){.answer = ANSWER_REFUSED, .stop = stop};
}

static struct ruling wait_until(int64_t until_us)
{
    return (struct ruling){.answer = ANSWER_PENDING, .until_us = until_us};
}

static bool is_first(const struct retry *retry)
{
    return retry->number == 0;
}

bool admission_start_waiting(struct retry *retry)
{
    struct bulkhead *bulkhead = &retry->protection->bulkhead;
    if (!retry->admission.waiting && bulkhead->waiting < bulkhead->settings->max_waiting) {
        bulkhead->waiting++;
        retry->admission.waiting = true;
    }
    return retry->admission.waiting;
}

/* False when there is no room to wait. */
static bool enter_queue(struct retry *retry)
{
    retry->admission.queued = admission_start_waiting(retry);
    return retry->admission.queued;
}

/* ---- The backoff, the breakers and the throttle ---- */

static struct ruling ask_backoff(struct retry *retry, struct turn *turn)
{
    int64_t until_us = retry->not_before_us;
    return turn->now_us < until_us ? wait_until(until_us) : PASS;
}

static struct ruling ask_breakers(struct retry *retry, struct turn *turn)
{
    bool allowed = circuit_allows(&retry->circuit, is_first(retry), turn->now_us);
    return allowed ? PASS : refuse(STOP_BREAKER_OPEN);
}

static struct ruling ask_throttle(struct retry *retry, struct turn *turn)
{
    bool is_new = is_first(retry) && retry->last.failure == FAILURE_NONE;
    bool shed = is_new && throttle_refuses(&retry->protection->throttle, turn->now_us, turn->rng);
    return shed ? refuse(STOP_THROTTLED) : PASS;
}

/* ---- The hold ---- */

static struct ruling refuse_held(struct retry *retry)
{
    retry->held = true;
    return refuse(STOP_THROTTLED);
}

static struct ruling poll_hold(struct retry *retry, int64_t now_us)
{
    struct hold *hold = retry->hold;
    int64_t until_us = NEVER_US;
    if (retry->waiter.answer == ANSWER_PENDING) {
        until_us = hold_poll(&retry->protection->holds, hold, &retry->waiter, now_us);
    }
    if (retry->waiter.answer != ANSWER_PENDING) {
        return retry->waiter.answer == ANSWER_GRANTED ? PASS : refuse_held(retry);
    }
    bool too_late = time_max(hold->until_us, now_us) >= retry_deadline_us(retry);
    return too_late ? refuse_held(retry) : wait_until(until_us);
}

static struct ruling ask_hold(struct retry *retry, struct turn *turn)
{
    struct hold_table *holds = &retry->protection->holds;
    if (!retry->admission.queued) {
        struct hold *hold = hold_find(holds, retry->facts.quota, turn->now_us);
        if (hold == NULL || !retry->protection->settings.throttle.hold ||
            hold_lets_pass(hold, turn->now_us)) {
            return PASS;
        }
        if (!enter_queue(retry)) {
            return refuse(STOP_OVERLOADED);
        }
        retry->hold = hold;
        hold_join(holds, hold, &retry->waiter);
    }
    return poll_hold(retry, turn->now_us);
}

static void leave_hold(struct retry *retry)
{
    if (retry->waiter.answer == ANSWER_PENDING) {
        hold_leave(&retry->protection->holds, retry->hold, &retry->waiter);
    }
}

/* ---- The restart grace ---- */

static int64_t grace_length_us(const struct retry *retry)
{
    const struct retry_settings *settings = &retry->policy->retry;
    return settings->max_retries > 0 && !retry->facts.background ? settings->restart_grace_us : 0;
}

bool admission_is_deferred(const struct retry *retry, int64_t now_us)
{
    return grace_holds(&retry_reachability(retry)->grace, grace_length_us(retry), now_us);
}

static struct ruling ask_grace(struct retry *retry, struct turn *turn)
{
    struct grace *grace = &retry_reachability(retry)->grace;
    if (!retry->admission.queued) {
        if (!admission_is_deferred(retry, turn->now_us)) {
            return PASS;
        }
        if (!enter_queue(retry)) {
            return refuse(STOP_OVERLOADED);
        }
        grace_join(grace, &retry->waiter, grace_length_us(retry));
        retry->admission.deferred = true;
    }
    int64_t until_us = NEVER_US;
    enum grace_turn next =
        grace_poll(grace, &retry->waiter, grace_length_us(retry), turn->now_us, &until_us);
    retry->admission.probing = next == GRACE_PROBE;
    return next == GRACE_STAY ? wait_until(until_us) : PASS;
}

static void leave_grace(struct retry *retry)
{
    grace_leave(&retry_reachability(retry)->grace, &retry->waiter);
}

/* ---- The limits on concurrency: the one that is found, and the one that is written ---- */

static struct ruling ask_limiter(struct retry *retry, struct turn *turn)
{
    bool allowed = limiter_allows(&retry->protection->limiter, circuit_route_load(&retry->circuit),
                                  turn->now_us);
    return allowed ? PASS : refuse(STOP_OVERLOADED);
}

static struct ruling ask_bulkhead(struct retry *retry)
{
    struct bulkhead *bulkhead = &retry->protection->bulkhead;
    if (!retry->admission.queued) {
        if (!bulkhead_has_place(bulkhead) && !enter_queue(retry)) {
            return refuse(STOP_OVERLOADED);
        }
        bulkhead_ask(bulkhead, &retry->waiter);
    }
    retry->first.placed = retry->waiter.answer == ANSWER_GRANTED;
    return retry->first.placed ? PASS : wait_until(NEVER_US);
}

static void leave_bulkhead(struct retry *retry)
{
    bulkhead_withdraw(&retry->protection->bulkhead, &retry->waiter);
}

static struct ruling ask_gate(struct retry *retry, struct turn *turn)
{
    switch (retry->admission.gate) {
    case GATE_BACKOFF:
        return ask_backoff(retry, turn);
    case GATE_THROTTLE:
        return ask_throttle(retry, turn);
    case GATE_HOLD:
        return ask_hold(retry, turn);
    case GATE_GRACE:
        return ask_grace(retry, turn);
    case GATE_LIMITER:
        return ask_limiter(retry, turn);
    case GATE_BULKHEAD:
        return ask_bulkhead(retry);
    default:
        return ask_breakers(retry, turn);
    }
}

static void (*const leave_gate[GATE_COUNT])(struct retry *retry) = {
    [GATE_HOLD] = leave_hold,
    [GATE_GRACE] = leave_grace,
    [GATE_BULKHEAD] = leave_bulkhead,
};

/* After a 429 during its wait, the call gives up its place and goes back to the hold. */
static enum gate gate_after_queue(struct retry *retry, int64_t now_us)
{
    struct protection *protection = retry->protection;
    const struct hold *hold = hold_find(&protection->holds, retry->facts.quota, now_us);
    if (retry->admission.gate != GATE_BULKHEAD || hold == NULL || !hold->paused) {
        return retry->admission.gate + 1;
    }
    retry->first.placed = retry->admission.probing = false;
    bulkhead_release(&protection->bulkhead);
    return GATE_HOLD;
}

bool retry_is_held(const struct retry *retry)
{
    return retry->admission.queued && retry->admission.gate == GATE_HOLD;
}

void admission_begin(struct retry *retry, int64_t not_before_us)
{
    struct admission *admission = &retry->admission;
    admission->gate = GATE_BACKOFF;
    admission->deferred = admission->probing = false;
    retry->not_before_us = not_before_us;
}

/* It takes only what no live request is waiting for, so it passes at once or not at all. */
static struct ruling ask_for_background(struct retry *retry, struct turn *turn)
{
    struct protection *protection = retry->protection;
    struct ruling ruling = ask_breakers(retry, turn);
    if (ruling.answer != ANSWER_GRANTED) {
        return ruling;
    }
    struct hold *hold = hold_find(&protection->holds, retry->facts.quota, turn->now_us);
    if (hold != NULL && !hold_lets_pass(hold, turn->now_us)) {
        return refuse_held(retry);
    }
    retry->first.placed = limiter_limit(&protection->limiter, turn->now_us) == 0 &&
                          bulkhead_take_spare(&protection->bulkhead);
    return retry->first.placed ? PASS : refuse(STOP_OVERLOADED);
}

struct ruling admission_ask(struct retry *retry, struct turn *turn)
{
    struct admission *admission = &retry->admission;
    if (retry->facts.background) {
        return ask_for_background(retry, turn);
    }
    while (admission->gate < GATE_COUNT) {
        struct ruling ruling = ask_gate(retry, turn);
        if (ruling.answer != ANSWER_GRANTED) {
            return ruling;
        }
        admission->gate =
            admission->queued ? gate_after_queue(retry, turn->now_us) : admission->gate + 1U;
        admission->queued = false;
    }
    return PASS;
}

void admission_leave(struct retry *retry)
{
    struct admission *admission = &retry->admission;
    if (admission->queued) {
        leave_gate[admission->gate](retry);
    }
    retry->protection->bulkhead.waiting -= admission->waiting;
    admission->queued = admission->waiting = false;
}

bool admission_has_room_for_hedge(struct retry *retry, int64_t now_us)
{
    struct protection *protection = retry->protection;
    return circuit_allows(&retry->circuit, false, now_us) &&
           hold_find(&protection->holds, retry->facts.quota, now_us) == NULL &&
           !admission_is_deferred(retry, now_us) &&
           limiter_limit(&protection->limiter, now_us) == 0 &&
           bulkhead_has_place(&protection->bulkhead);
}

int64_t admission_retry_after_us(struct retry *retry, int64_t now_us)
{
    const struct hold *hold = hold_find(&retry->protection->holds, retry->facts.quota, now_us);
    int64_t held_us = hold != NULL ? hold->until_us - now_us : 0;
    return time_max(time_max(circuit_wait_us(&retry->circuit, now_us), held_us), SECOND_US);
}
