/* The moves that several states of the retry machine make. */
#include "policy/machine.h"

bool machine_wait(struct turn *turn, int64_t until_us)
{
    turn->action.verb = RETRY_WAIT;
    turn->action.until_us = time_min(until_us, NEVER_US);
    return true;
}

bool machine_start_waiting(struct retry *retry)
{
    struct bulkhead *bulkhead = &retry->protection->bulkhead;
    if (!retry->waiting && bulkhead->waiting < bulkhead->settings->max_waiting) {
        bulkhead->waiting++;
        retry->waiting = true;
    }
    return retry->waiting;
}

void machine_stop_waiting(struct retry *retry)
{
    if (retry->waiting) {
        retry->protection->bulkhead.waiting--;
        retry->waiting = false;
    }
}

enum answer machine_buy_token(struct retry *retry, struct turn *turn)
{
    struct budget *budget = &retry->protection->budget;
    if (!retry->asking) {
        enum answer answer = budget_ask(budget, &retry->waiter, turn->now_us);
        if (answer == ANSWER_PENDING) {
            retry->asking = true;
            retry->asked_us = turn->now_us;
            turn->action.verb = RETRY_ASK;
        }
        return answer;
    }
    int64_t patience_ends_us = retry->asked_us + BUDGET_PATIENCE_US;
    if (retry->waiter.answer == ANSWER_PENDING && turn->now_us < patience_ends_us) {
        machine_wait(turn, time_min(patience_ends_us, machine_deadline_us(retry)));
        return ANSWER_PENDING;
    }
    retry->asking = false;
    return budget_collect(budget, &retry->waiter, turn->now_us) ? ANSWER_GRANTED : ANSWER_REFUSED;
}

void machine_stop_asking(struct retry *retry)
{
    if (retry->asking) {
        budget_withdraw(&retry->protection->budget, &retry->waiter);
        retry->asking = false;
    }
}

void machine_abandon(struct retry *retry)
{
    if (retry->state == RETRY_STATE_GRACE) {
        grace_leave(&retry->protection->grace, &retry->waiter);
    } else if (retry->state == RETRY_STATE_QUEUED) {
        bulkhead_withdraw(&retry->protection->bulkhead, &retry->waiter);
    }
    machine_stop_asking(retry);
    machine_stop_waiting(retry);
    for (int i = 0; i < RETRY_SLOTS; i++) {
        if (retry->slots[i].state != SLOT_EMPTY) {
            slot_drop(retry, &retry->slots[i]);
        }
    }
}

void machine_fail(struct retry *retry, enum stop stop)
{
    machine_abandon(retry);
    retry->stop = stop;
    retry->state = RETRY_STATE_FAILED;
}

void machine_settle(struct retry *retry, enum stop stop)
{
    if (retry->last.failure != FAILURE_NONE) {
        machine_fail(retry, stop);
        return;
    }
    machine_stop_asking(retry);
    machine_stop_waiting(retry);
    retry->stop = stop;
    retry->state = RETRY_STATE_ANSWERED;
}

void machine_expire(struct retry *retry, enum stop stop)
{
    retry->last = (struct result){.failure = FAILURE_TIMEOUT};
    for (int i = 0; i < RETRY_SLOTS; i++) {
        retry->last.sent |= retry->slots[i].state == SLOT_LIVE && retry->slots[i].result.sent;
    }
    slot_note_doubt(retry, &retry->last);
    machine_fail(retry, stop);
}
