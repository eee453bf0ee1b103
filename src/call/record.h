/* What is counted and logged about a call's attempts. Nothing here changes what the call does. */
#pragma once

#include "policy/retry.h"
#include "upstream/upstream.h"

/*
 * With the upstream locked. An attempt can be undone while it is dialing, so it is counted once it
 * is over, and `counted` keeps how many have been.
 */
void record_attempts(struct upstream *upstream, const struct retry *retry, int *counted);
void record_action(struct upstream *upstream, const struct retry *retry,
                   const struct retry_action *action, int *counted);

/* Counts a request that leaves this upstream for its fallback. It takes the lock itself. */
void record_fallback(struct upstream *upstream);

void record_log_action(const struct upstream *upstream, const struct head *request,
                       const struct retry *retry, const struct retry_action *action);
