/* One attempt's dealings with the protection: what it takes, what it reports, and what it gives
 * back. */
#include "policy/machine.h"

static void start(struct slot *slot, int index, enum send_kind kind, struct turn *turn)
{
    slot->result = (struct result){0};
    slot->started_us = turn->now_us;
    slot->timeout_at_us = NEVER_US;
    slot->state = SLOT_LIVE;
    slot->phase = PHASE_DIALING;
    turn->action.verb = RETRY_SEND;
    turn->action.slot = index;
    turn->action.kind = kind;
    turn->action.number = slot->number;
}

void slot_launch(struct retry *retry, int index, enum send_kind kind, struct turn *turn)
{
    struct slot *slot = &retry->slots[index];
    slot->ticket = breaker_admit(&retry->protection->breaker, retry->number == 0);
    slot->number = retry->number;
    slot->hedge = kind == SEND_HEDGE;
    slot->paid = retry->number > 0;
    slot->placed = true;
    slot->connected = false;
    retry->attempts++;
    start(slot, index, kind, turn);
}

void slot_resend(struct retry *retry, int index, struct turn *turn)
{
    start(&retry->slots[index], index, SEND_STALE, turn);
    turn->action.fresh = true;
}

void slot_note_doubt(struct retry *retry, const struct result *result)
{
    if (retry->facts.write && result->sent &&
        (result->failure != FAILURE_NONE || result->status == 502 || result->status == 504)) {
        retry->in_doubt = true;
    }
}

void slot_tell_throttle(struct retry *retry, bool success, int64_t now_us)
{
    throttle_record(&retry->protection->throttle, !retry->counted, success, now_us);
    retry->counted = true;
}

void slot_account(struct retry *retry, struct slot *slot, bool wins, struct turn *turn)
{
    struct protection *protection = retry->protection;
    const struct result *result = &slot->result;
    bool success = wins || result_is_success(result, &retry->policy->retry);
    if (!success && result_outcome(result) == 0) {
        breaker_cancel(&protection->breaker, &slot->ticket);
        return;
    }
    /* A 429 shows that the upstream is alive, and the limit may be one caller's alone. */
    breaker_record(&protection->breaker, &slot->ticket, success || result->status == 429,
                   turn->now_us, turn->rng);
    slot_tell_throttle(retry, success, turn->now_us);
    if (success) {
        budget_refill(&protection->budget, turn->now_us);
        budget_on_success(&protection->budget, slot->paid && wins);
    }
    if (success || result->failure == FAILURE_TIMEOUT) {
        hedge_measure(retry, slot, turn->now_us);
    }
}

void slot_drop(struct retry *retry, struct slot *slot)
{
    breaker_cancel(&retry->protection->breaker, &slot->ticket);
    if (slot->placed) {
        slot->placed = false;
        bulkhead_release(&retry->protection->bulkhead);
    }
    /* A stale attempt was dropped already, and its resend has not started. */
    slot->dropped |= slot->state != SLOT_STALE;
    slot->state = SLOT_EMPTY;
}
