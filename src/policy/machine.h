/*
 * What the files of the retry state machine share. Nothing outside policy/ includes this.
 *
 *   NEW -> [GRACE] -> QUEUED -> FLYING -> ANSWERED or FAILED -> DONE
 *             ^                   |
 *             +---- BACKOFF <- GRANTED <- PAYING
 */
#pragma once

#include "policy/retry.h"

/* One call of retry_next. */
struct turn {
    int64_t now_us;
    struct rng *rng;
    struct retry_action action;
};

/* Each state's function either sets the turn's action and returns true, or moves on. */
bool state_new(struct retry *retry, struct turn *turn);
bool state_grace(struct retry *retry, struct turn *turn);
bool state_queued(struct retry *retry, struct turn *turn);
bool state_flying(struct retry *retry, struct turn *turn);
bool state_paying(struct retry *retry, struct turn *turn);
bool state_granted(struct retry *retry, struct turn *turn);
bool state_backoff(struct retry *retry, struct turn *turn);

/* ---- machine.c: moves that several states make. ---- */

/* Says RETRY_WAIT, until `until_us` at the latest. Always true. */
bool machine_wait(struct turn *turn, int64_t until_us);

/* False when limits.max_waiting leaves no room. */
bool machine_start_waiting(struct retry *retry);
void machine_stop_waiting(struct retry *retry);

/* Asks the budget, or looks for its answer. With ANSWER_PENDING, the turn's action is set. */
enum answer machine_buy_token(struct retry *retry, struct turn *turn);
void machine_stop_asking(struct retry *retry);

/* Leaves every queue, and cancels every attempt. */
void machine_abandon(struct retry *retry);

/* Ends the request with no response. */
void machine_fail(struct retry *retry, enum stop stop);

/* Ends the request with `last`, which may be a response. */
void machine_settle(struct retry *retry, enum stop stop);

/* Fails the request as timed out, for the deadline or because the client has left. */
void machine_expire(struct retry *retry, enum stop stop);

static inline int64_t machine_deadline_us(const struct retry *retry)
{
    return retry->upload == UPLOAD_STARVED ? NEVER_US : retry->deadline_us;
}

static inline bool machine_client_left(const struct retry *retry)
{
    return retry->cutoff_us != NEVER_US;
}

/* ---- admission.c ---- */

/* Whether the restart grace covers this request just now. */
bool admission_is_deferred(const struct retry *retry, int64_t now_us);

/* Heads for the next attempt, by way of the restart grace and the bulkhead. */
void admission_begin(struct retry *retry, int64_t now_us);

/* ---- slot.c ---- */

/* Starts attempt `retry->number`, which has a bulkhead place and the breaker's leave. */
void slot_launch(struct retry *retry, int index, enum send_kind kind, struct turn *turn);
void slot_resend(struct retry *retry, int index, struct turn *turn);

/* Tells the protection what an attempt's result says of the upstream. */
void slot_account(struct retry *retry, struct slot *slot, bool wins, struct turn *turn);
void slot_tell_throttle(struct retry *retry, bool success, int64_t now_us);
void slot_note_doubt(struct retry *retry, const struct result *result);

/* Empties the slot. An attempt that was not accounted for counts for nothing. */
void slot_drop(struct retry *retry, struct slot *slot);

/* ---- verdict.c ---- */

/* Whether the slot's result calls for another attempt, be one allowed or not. */
bool verdict_wants_retry(const struct retry *retry, const struct slot *slot);
bool verdict_is_safe(const struct retry *retry, const struct result *result);

/* Decides on `last`, which wants a retry and came from the only attempt. */
void verdict_reach(struct retry *retry, struct turn *turn);

/* ---- hedge.c ---- */

/* How long the attempt that starts now may run alone; NEVER_US for as long as it likes. */
int64_t hedge_delay_us(const struct retry *retry);

/* Starts a hedge or waits, until `until_us` at the latest. Always sets the turn's action. */
void hedge_poll(struct retry *retry, struct turn *turn, int64_t until_us);

/* Adds the time that the attempt has taken to what a percentile is measured on. */
void hedge_measure(struct retry *retry, const struct slot *slot, int64_t now_us);
