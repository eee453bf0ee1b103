/* Whether a failed attempt is retried, and after how long. */
#pragma once

#include "policy/turn.h"

/* Whether the slot's result calls for another attempt, be one allowed or not. */
bool decision_wants_retry(const struct retry *retry, const struct slot *slot);

/* Whether the request may be sent again after this result. */
bool decision_is_safe(const struct retry *retry, const struct result *result);

/*
 * Passes on a wait that the slot's result names: a rate limit's to the hold, and a 503's to its
 * replica. The result is marked `elsewhere` when another replica can stand in.
 */
void decision_share_wait(struct retry *retry, struct slot *slot, int64_t now_us);

/* Tests what cannot change. With STOP_NONE, it has drawn the time of the retry. */
enum stop decision_plan_retry(struct retry *retry, struct turn *turn);

/* Tests what can change while the fleet is asked for a token, so it is run after each wait. */
enum stop decision_confirm_retry(struct retry *retry, int64_t now_us);

/* Counts the planned retry as granted. */
void decision_grant_retry(struct retry *retry);

/* Whether it is an answer that the upstream may have given after doing the work. */
bool decision_may_have_run(const struct retry *retry, const struct result *result);
