/* What is counted and logged about a call's attempts. Nothing here changes what the call does. */
#pragma once

#include "call/attempt.h"

/*
 * With the upstream locked. An attempt can be undone while it is dialing, so it is counted once it
 * is over, and `counted` keeps how many have been.
 */
void record_attempts(struct upstream *upstream, const struct retry *retry, int *counted);
void record_action(struct upstream *upstream, const struct retry *retry,
                   const struct retry_action *action, int *counted);

/* Counts and logs a request that leaves its upstream for `next`. It takes the lock itself. */
void record_fallback(const struct call_state *call, const struct upstream *next);

void record_log_action(const struct call_state *call, const struct retry_action *action);

/* These two write in the request's timeline, and are only for a request that has one. */
void record_attempt_start(struct call_state *call, const struct retry_action *action,
                          bool fell_back);

/*
 * While the slot still has its result. `attempt` may be NULL, and `cut` says why its response broke
 * off, or is NULL. It does nothing for a slot that has no attempt running.
 */
void record_attempt_end(struct call_state *call, int slot, const struct attempt *attempt,
                        const char *cut);
