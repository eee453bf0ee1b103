/* When a hedge is due, and whether it may start. */
#include "policy/hedge.h"

#include "policy/admission.h"
#include "policy/slot.h"
#include "policy/token.h"

#include <stdlib.h>

enum {
    AUTO_FACTOR = 4 /* times the slowest of the route's recent answers */
};

/* With no timeout to end it, an attempt that the upstream has lost would last to the deadline. */
static int64_t auto_delay_us(const struct route_load *route)
{
    if (route == NULL || !baseline_is_known(&route->baseline)) {
        return HEDGE_AUTO_FIRST_US;
    }
    return time_max(AUTO_FACTOR * route->baseline.slowest_us, HEDGE_AUTO_LEAST_US);
}

int64_t hedge_delay_us(const struct retry *retry)
{
    const struct hedge_settings *settings = &retry->policy->hedge;
    if (!request_is_hedgeable(&retry->facts, retry->policy) || retry->hedged || retry->resumed) {
        return NEVER_US;
    }
    if (settings->percentile > 0) {
        return latency_percentile_us(&retry->protection->latency, settings->percentile);
    }
    return settings->after_us == AUTO ? auto_delay_us(circuit_route_load(&retry->circuit))
                                      : settings->after_us;
}

static bool is_worth_starting(struct retry *retry, int64_t now_us)
{
    return !retry->body_lost && !retry_client_left(retry) &&
           retry->first.phase != PHASE_RECEIVING && admission_has_room_for_hedge(retry, now_us);
}

static bool make_slot(struct retry *retry)
{
    if (retry->hedge == NULL) {
        retry->hedge = calloc(1, sizeof *retry->hedge);
    }
    return retry->hedge != NULL;
}

static enum step launch(struct retry *retry, struct turn *turn)
{
    bulkhead_ask(&retry->protection->bulkhead, &retry->waiter);
    retry->hedged = true;
    retry->number = retry->retries + 1;
    slot_launch(retry, retry->hedge, SEND_HEDGE, turn);
    return STEP_ACT;
}

enum step hedge_poll(struct retry *retry, struct turn *turn, int64_t until_us)
{
    int64_t due_us = retry->first.started_us + retry->hedge_after_us;
    if (retry->upload != UPLOAD_WHOLE) {
        return turn_wait(turn, until_us);
    }
    if (turn->now_us < due_us) {
        return turn_wait(turn, time_min(until_us, due_us));
    }
    bool ready = is_worth_starting(retry, turn->now_us) && make_slot(retry);
    enum answer answer = ready ? token_buy(retry, turn) : ANSWER_REFUSED;
    if (answer == ANSWER_PENDING) {
        turn->action.until_us = time_min(turn->action.until_us, until_us);
        return STEP_ACT;
    }
    retry->hedge_after_us = NEVER_US;
    token_withdraw(retry);
    return answer == ANSWER_GRANTED ? launch(retry, turn) : turn_wait(turn, until_us);
}
