/* Runs a call's states until one of them has an action for the driver. */
#include "policy/admission.h"
#include "policy/attempting.h"
#include "policy/decision.h"
#include "policy/ending.h"
#include "policy/hedge.h"
#include "policy/slot.h"
#include "policy/token.h"

#include <stdlib.h>

static enum step launch(struct retry *retry, struct turn *turn)
{
    enum send_kind kind = retry->number == 0 ? SEND_FIRST : SEND_RETRY;
    /* A probe keeps its place among the waiting, since it will most likely be back. */
    if (!retry->admission.probing) {
        admission_leave(retry);
    }
    slot_launch(retry, &retry->first, retry->admission.deferred ? SEND_REDIAL : kind, turn);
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
    return turn_wait(turn, time_min(ruling.until_us, retry_expiry_us(retry)));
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
    slot_drop(retry, retry_slot(retry, retry->current), turn);
    turn->action.verb = RETRY_BACKOFF;
    turn->action.free = retry->admission.free;
    turn->action.delay_us = time_max(retry->not_before_us - turn->now_us, 0);
    retry->state = RETRY_STATE_ADMISSION;
    return STEP_ACT;
}

static enum step state_ending(struct retry *retry, struct turn *turn)
{
    bool answered = retry_slot(retry, retry->current)->state == SLOT_JUDGED;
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
    EACH_SLOT (slot, retry) {
        if (slot->dropped) {
            slot->dropped = false;
            turn->action = (struct retry_action){.verb = RETRY_DROP, .slot = slot != &retry->first};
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

void retry_fini(struct retry *retry, int64_t now_us, struct rng *rng)
{
    struct turn turn = {.now_us = now_us, .rng = rng};
    slot_give_up(retry, now_us);
    ending_fail(retry, retry->stop, &turn);
    circuit_fini(&retry->circuit, now_us);
    free(retry->hedge);
    retry->hedge = NULL;
    retry->state = RETRY_STATE_DONE;
}
