/* One attempt's dealings with the shared state: what it takes, reports, and gives back. */
#pragma once

#include "policy/turn.h"

/* Starts attempt `retry->number`, which admission has let through. Sets the turn's action. */
void slot_launch(struct retry *retry, struct slot *slot, enum send_kind kind, struct turn *turn);

/* Starts the attempt in SLOT_AGAIN over. Sets the turn's action. */
void slot_relaunch(struct retry *retry, struct slot *slot, struct turn *turn);

/* After a refused dial, readies the attempt for another url. False when there is none left. */
bool slot_move_on(struct retry *retry, struct slot *slot, int64_t now_us);

/* Reports what the attempt's result says of the upstream. `wins` when the call ends with it. */
void slot_account(struct retry *retry, struct slot *slot, bool wins, struct turn *turn);

/* Nobody waits for the attempt in slot 0 any longer, though it may stay under way. */
void slot_give_up(struct retry *retry, int64_t now_us);

/*
 * Counts it against the replica if that attempt has gone unanswered for unusually long. Without an
 * attempt timeout, nothing else shows a frozen one. Clients that leave by choice hit all alike.
 */
void slot_note_silence(struct retry *retry, int64_t now_us);

void slot_tell_throttle(struct retry *retry, bool success, int64_t now_us);
void slot_note_doubt(struct retry *retry, const struct result *result);

/* Adds the time that the attempt has taken to what a hedge's percentile is measured on. */
void slot_measure(struct retry *retry, const struct slot *slot, int64_t now_us);

/* Settles the attempt's outcome and empties the slot. One with no result counts for nothing. */
void slot_drop(struct retry *retry, struct slot *slot, struct turn *turn);

/* NULL when it is empty. */
static inline struct slot *slot_other(struct retry *retry, const struct slot *slot)
{
    struct slot *other = slot == &retry->first ? retry->hedge : &retry->first;
    return other != NULL && other->state != SLOT_EMPTY ? other : NULL;
}
