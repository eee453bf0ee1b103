/* The retry state machine as its driver sees it: facts go in, and actions come out. */
#include "policy/admission.h"
#include "policy/attempting.h"
#include "policy/decision.h"
#include "policy/ending.h"
#include "policy/hedge.h"
#include "policy/slot.h"
#include "policy/token.h"

/* A FIN may be only a half-close, so the attempt in hand gets this long to produce a head. */
#define AFTER_FIN_US SECOND_US

void retry_init(struct retry *retry, const struct policy *policy, struct protection *protection,
                struct replica_set *replicas, struct request_facts facts,
                void (*wake)(struct waiter *), int64_t now_us)
{
    int64_t total_us = time_min(policy->timeouts.total_us, facts.timeout_us);
    *retry = (struct retry){
        .waiter = {.wake = wake, .arrived_us = now_us},
        .policy = policy,
        .facts = facts,
        .protection = protection,
        .replicas = replicas,
        .deadline_us = time_min(now_us + total_us, NEVER_US),
        .call_ends_us = NEVER_US,
        .cutoff_us = NEVER_US,
    };
    list_init(&retry->waiter.link);
}

void retry_set_deadlines(struct retry *retry, int64_t total_us, int64_t timeout_us)
{
    int64_t now_us = retry->waiter.arrived_us;
    retry->deadline_us = time_min(now_us + time_min(total_us, retry->facts.timeout_us), NEVER_US);
    retry->call_ends_us = time_min(now_us + timeout_us, NEVER_US);
}

void retry_inherit(struct retry *retry, const struct retry *before)
{
    int64_t now_us = retry->waiter.arrived_us;
    retry->deadline_us = time_min(now_us + retry_time_left_us(before, now_us), NEVER_US);
    retry->waiter.arrived_us = before->waiter.arrived_us;
    retry->call_ends_us = before->call_ends_us;
    retry->in_doubt = before->in_doubt;
    retry->may_have_run = before->may_have_run;
}

void retry_fini(struct retry *retry, int64_t now_us, struct rng *rng)
{
    struct turn turn = {.now_us = now_us, .rng = rng};
    slot_give_up(retry, now_us);
    ending_fail(retry, retry->stop, &turn);
    circuit_fini(&retry->circuit, now_us);
    retry->state = RETRY_STATE_DONE;
}

/* ---- The states ---- */

static enum step launch(struct retry *retry, struct turn *turn)
{
    enum send_kind kind = retry->number == 0 ? SEND_FIRST : SEND_RETRY;
    /* A probe keeps its place among the waiting, since it will most likely be back. */
    if (!retry->admission.probing) {
        admission_leave(retry);
    }
    slot_launch(retry, &retry->slots[0], retry->admission.deferred ? SEND_REDIAL : kind, turn);
    retry->hedge_after_us = hedge_delay_us(retry);
    retry->state = RETRY_STATE_ATTEMPTING;
    return STEP_ACT;
}

static enum step state_admission(struct retry *retry, struct turn *turn)
{
    if (turn->now_us >= retry->cutoff_us) {
        return ending_expire(retry, STOP_CLIENT_LEFT, turn);
    }
    if (retry_client_left(retry) && retry->number > 0) {
        return ending_fail(retry, STOP_CLIENT_LEFT, turn);
    }
    if (retry->body_lost) {
        return ending_fail(retry, STOP_BODY_TOO_LARGE, turn);
    }
    struct ruling ruling = admission_ask(retry, turn);
    bool expired = turn->now_us >= retry_deadline_us(retry);
    if (ruling.answer == ANSWER_REFUSED && (!expired || retry->held)) {
        return ending_fail(retry, ruling.stop, turn);
    }
    if (expired) {
        return ending_expire(retry, STOP_DEADLINE, turn);
    }
    if (ruling.answer == ANSWER_GRANTED) {
        return launch(retry, turn);
    }
    return turn_wait(
        turn, time_min(ruling.until_us, time_min(retry_deadline_us(retry), retry->cutoff_us)));
}

static enum step state_paying(struct retry *retry, struct turn *turn)
{
    enum stop stop = decision_confirm_retry(retry, turn->now_us);
    if (stop != STOP_NONE) {
        return ending_settle(retry, stop, turn);
    }
    enum answer answer = retry->admission.free ? ANSWER_GRANTED : token_buy(retry, turn);
    if (answer != ANSWER_GRANTED) {
        return answer == ANSWER_PENDING ? STEP_ACT : ending_settle(retry, STOP_BUDGET, turn);
    }
    decision_grant_retry(retry);
    slot_drop(retry, &retry->slots[retry->current], turn);
    turn->action.verb = RETRY_BACKOFF;
    turn->action.free = retry->admission.free;
    turn->action.delay_us = time_max(retry->not_before_us - turn->now_us, 0);
    retry->state = RETRY_STATE_ADMISSION;
    return STEP_ACT;
}

static enum step state_ending(struct retry *retry, struct turn *turn)
{
    bool answered = retry->slots[retry->current].state == SLOT_JUDGED;
    turn->action.verb = answered ? RETRY_COMMIT : RETRY_FAIL;
    turn->action.slot = retry->current;
    if (!answered && (retry->stop == STOP_BREAKER_OPEN || retry->stop == STOP_THROTTLED ||
                      retry->stop == STOP_OVERLOADED)) {
        turn->action.delay_us = admission_retry_after_us(retry, turn->now_us);
    }
    retry->state = RETRY_STATE_DONE;
    return STEP_ACT;
}

static enum step run_state(struct retry *retry, struct turn *turn)
{
    switch (retry->state) {
    case RETRY_STATE_ADMISSION:
        return state_admission(retry, turn);
    case RETRY_STATE_ATTEMPTING:
        return state_attempting(retry, turn);
    case RETRY_STATE_PAYING:
        return state_paying(retry, turn);
    case RETRY_STATE_ENDING:
        return state_ending(retry, turn);
    default:
        return turn_wait(turn, NEVER_US);
    }
}

/* The driver hears of a dropped attempt before anything else, so the slot is free for the next. */
static enum step announce_drop(struct retry *retry, struct turn *turn)
{
    for (int i = 0; i < RETRY_SLOTS; i++) {
        if (retry->slots[i].dropped) {
            retry->slots[i].dropped = false;
            turn->action = (struct retry_action){.verb = RETRY_DROP, .slot = i};
            return STEP_ACT;
        }
    }
    return STEP_AGAIN;
}

struct retry_action retry_next(struct retry *retry, int64_t now_us, struct rng *rng)
{
    /* This touches the shared state, so retry_init cannot do it. */
    if (retry->circuit.table == NULL) {
        circuit_init(&retry->circuit, &retry->protection->scopes, retry_reachability(retry)->scope,
                     retry_is_confined(retry) ? 0 : retry->facts.route, retry->facts.caller);
    }
    struct turn turn = {.now_us = now_us, .rng = rng};
    while (announce_drop(retry, &turn) == STEP_AGAIN && run_state(retry, &turn) == STEP_AGAIN) {
    }
    return turn.action;
}

/* ---- The facts ---- */

void retry_on_phase(struct retry *retry, int slot, enum attempt_phase phase, int64_t now_us)
{
    struct slot *attempt = &retry->slots[slot];
    if (attempt->state != SLOT_LIVE || attempt->phase == phase) {
        return;
    }
    attempt->phase = phase;
    attempt->connected |= phase == PHASE_CONNECTED;
    if (phase >= PHASE_SENDING && !attempt->result.sent) {
        attempt->result.sent = true;
        /* A request that was still waiting at the client's FIN gets its full second too. */
        retry->cutoff_us = time_max(retry->cutoff_us, now_us + AFTER_FIN_US);
    }
    attempt->timeout_at_us =
        phase == PHASE_AWAITING ? now_us + attempt_timeout_us(&retry->policy->timeouts) : NEVER_US;
}

void retry_on_result(struct retry *retry, int slot, struct result result)
{
    struct slot *attempt = &retry->slots[slot];
    if (attempt->state == SLOT_LIVE) {
        result.sent |= attempt->result.sent || result.failure == FAILURE_NONE;
        result.sent &= !result.disowned;
        result_heed(&result, &attempt->result);
        attempt->result = result;
        attempt->state = SLOT_ENDED;
    }
}

static int64_t left_until(int64_t end_us, int64_t from_us)
{
    return end_us == NEVER_US ? NEVER_US : time_max(end_us - from_us, 0);
}

static int64_t total_left_us(const struct retry *retry, int64_t now_us)
{
    return retry->upload == UPLOAD_STARVED ? retry->paused_left_us
                                           : left_until(retry->deadline_us, now_us);
}

int64_t retry_time_left_us(const struct retry *retry, int64_t now_us)
{
    return time_min(total_left_us(retry, now_us), left_until(retry->call_ends_us, now_us));
}

void retry_on_upload(struct retry *retry, enum upload_state state, int64_t now_us)
{
    if (state == retry->upload) {
        return;
    }
    int64_t left_us = total_left_us(retry, now_us);
    retry->upload = state;
    if (state == UPLOAD_STARVED) {
        retry->paused_left_us = left_us;
    } else {
        retry->deadline_us = time_min(now_us + left_us, NEVER_US);
    }
    /* The client's pace is no part of the upstream's latency, or of the wait before a hedge. */
    retry->slots[0].started_us = now_us;
}

void retry_on_shortage(struct retry *retry)
{
    retry->last.failure = FAILURE_SHORTAGE;
    retry->stop = STOP_OVERLOADED;
    retry->state = RETRY_STATE_ENDING;
}

void retry_on_body_lost(struct retry *retry)
{
    retry->body_lost = true;
}

void retry_on_client_fin(struct retry *retry, int64_t now_us)
{
    retry->cutoff_us = time_min(retry->cutoff_us, now_us + AFTER_FIN_US);
}

void retry_on_end(struct retry *retry, struct result result)
{
    retry->slots[retry->current].result = retry->last = result;
    retry->succeeded &= result_is_success(&result, &retry->policy->retry);
}

void retry_on_cut(struct retry *retry, enum failure failure)
{
    retry_on_end(retry, (struct result){.failure = failure, .sent = true});
    retry->slots[retry->current].state = SLOT_ENDED;
    retry->resumed = true;
    retry->stop = STOP_NONE;
    retry->deadline_us = NEVER_US;
    retry->state = RETRY_STATE_ATTEMPTING;
}
