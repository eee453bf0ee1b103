/* A call's purchase of one token from the budget, for a retry or a hedge. */
#pragma once

#include "policy/turn.h"

/* Asks the budget, or looks for its answer. With ANSWER_PENDING, the turn's action is set. */
enum answer token_buy(struct retry *retry, struct turn *turn);

/* Harmless when no purchase is pending. */
void token_withdraw(struct retry *retry);
