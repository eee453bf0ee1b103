/* A local budget answers at once. A fleet's is asked, and given a moment to answer. */
#include "policy/token.h"

static enum answer ask(struct retry *retry, struct turn *turn)
{
    enum answer answer = budget_ask(&retry->protection->budget, &retry->waiter, turn->now_us);
    if (answer == ANSWER_PENDING) {
        retry->token_by_us = turn->now_us + BUDGET_PATIENCE_US;
        turn->action.verb = RETRY_ASK;
    }
    return answer;
}

static enum answer collect(struct retry *retry, struct turn *turn)
{
    if (retry->waiter.answer == ANSWER_PENDING && turn->now_us < retry->token_by_us) {
        turn_wait(turn, time_min(retry->token_by_us, retry_deadline_us(retry)));
        return ANSWER_PENDING;
    }
    retry->token_by_us = 0;
    bool granted = budget_collect(&retry->protection->budget, &retry->waiter, turn->now_us);
    return granted ? ANSWER_GRANTED : ANSWER_REFUSED;
}

enum answer token_buy(struct retry *retry, struct turn *turn)
{
    enum answer answer = retry->token_by_us == 0 ? ask(retry, turn) : collect(retry, turn);
    if (answer == ANSWER_REFUSED) {
        budget_on_empty(&retry->protection->budget, turn->now_us);
    }
    return answer;
}

void token_withdraw(struct retry *retry)
{
    if (retry->token_by_us != 0) {
        budget_withdraw(&retry->protection->budget, &retry->waiter);
        retry->token_by_us = 0;
    }
}
