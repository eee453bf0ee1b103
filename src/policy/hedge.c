/* The hedge: one more attempt, beside a slow one. The slow one is in slot 0. */
#include "policy/machine.h"

int64_t hedge_delay_us(const struct retry *retry)
{
    const struct hedge_settings *settings = &retry->policy->hedge;
    if (!request_is_hedgeable(&retry->facts, settings) || retry->hedged || retry->resumed) {
        return NEVER_US;
    }
    if (settings->percentile > 0) {
        return latency_percentile_us(&retry->protection->latency, settings->percentile);
    }
    return settings->after_us;
}

/* A hedge that loses is cut short, so hedges would make the upstream look fast. */
void hedge_measure(struct retry *retry, const struct slot *slot, int64_t now_us)
{
    if (retry->policy->hedge.percentile > 0 && !slot->hedge && !retry->resumed) {
        latency_record(&retry->protection->latency, now_us - slot->started_us);
    }
}

static bool is_worth_starting(struct retry *retry, int64_t now_us)
{
    struct protection *protection = retry->protection;
    return !retry->body_lost && !machine_client_left(retry) &&
           retry->slots[0].phase != PHASE_RECEIVING && !admission_is_deferred(retry, now_us) &&
           breaker_allows(&protection->breaker, false, now_us) &&
           bulkhead_has_place(&protection->bulkhead);
}

static void launch(struct retry *retry, struct turn *turn)
{
    bulkhead_ask(&retry->protection->bulkhead, &retry->waiter);
    retry->hedged = true;
    retry->number = retry->retries + 1;
    slot_launch(retry, 1, SEND_HEDGE, turn);
}

void hedge_poll(struct retry *retry, struct turn *turn, int64_t until_us)
{
    int64_t due_us =
        retry->upload == UPLOAD_WHOLE ? retry->slots[0].started_us + retry->delay_us : NEVER_US;
    if (turn->now_us < due_us) {
        machine_wait(turn, time_min(until_us, due_us));
        return;
    }
    enum answer answer =
        is_worth_starting(retry, turn->now_us) ? machine_buy_token(retry, turn) : ANSWER_REFUSED;
    if (answer == ANSWER_PENDING) {
        turn->action.until_us = time_min(turn->action.until_us, until_us);
        return;
    }
    retry->delay_us = NEVER_US;
    if (answer == ANSWER_GRANTED) {
        launch(retry, turn);
    } else {
        machine_stop_asking(retry);
        machine_wait(turn, until_us);
    }
}
