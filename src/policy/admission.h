/* Admission answers one question: may the call's next attempt start now? */
#pragma once

#include "policy/turn.h"

/* With ANSWER_PENDING, ask again at `until_us` or when woken. ANSWER_REFUSED has a `stop`. */
struct ruling {
    enum answer answer;
    enum stop stop;
    int64_t until_us;
};

/* Sends the call back to the first gate, for an attempt no sooner than `not_before_us`. */
void admission_begin(struct retry *retry, int64_t not_before_us);

/* Passes as many gates as it can. After ANSWER_GRANTED, slot 0 has a place in the bulkhead. */
struct ruling admission_ask(struct retry *retry, struct turn *turn);

/* Leaves whichever queue the call is in, and stops it counting as waiting. */
void admission_leave(struct retry *retry);

/* Counts the call toward limits.max_waiting until it leaves. False when that has no room. */
bool admission_start_waiting(struct retry *retry);

/* Whether the restart grace covers this call just now. */
bool admission_is_deferred(const struct retry *retry, int64_t now_us);

/* Whether an attempt would pass every gate at once. */
bool admission_has_room_for_hedge(struct retry *retry, int64_t now_us);

/* How long a call that admission has refused should stay away. */
int64_t admission_retry_after_us(struct retry *retry, int64_t now_us);
