/* The timeouts of the attempts under way, and what the end of each leads to. */
#include "policy/attempting.h"

#include "policy/admission.h"
#include "policy/decision.h"
#include "policy/ending.h"
#include "policy/hedge.h"
#include "policy/rule.h"
#include "policy/slot.h"
#include "policy/token.h"

/* Whether the result is the answer that the call was after. */
static bool wins(const struct retry *retry, const struct slot *slot)
{
    return result_is_success(&slot->result, &retry->policy->retry) &&
           !decision_wants_retry(retry, slot);
}

static bool may_resend(const struct retry *retry, const struct result *result, int64_t now_us)
{
    bool welcome = result->advice != ADVICE_STOP && result->retry_after_us <= 0;
    /* A try of the outbox is one attempt, and the next has its own backoff and signature. */
    bool is_spent_try = retry->facts.background && result->sent;
    return result->stale && !retry->resent && !retry->body_lost && welcome && !is_spent_try &&
           now_us < retry_expiry_us(retry) && decision_is_safe(retry, result);
}

static void send_again(struct slot *slot)
{
    slot->state = SLOT_AGAIN;
    slot->dropped = true;
}

/* The attempt never was, as far as any count goes. */
static void on_refused_in_grace(struct retry *retry, struct slot *slot, struct turn *turn)
{
    retry->attempts--;
    slot_drop(retry, slot, turn);
    if (slot_other(retry, slot) == NULL) {
        retry->last = slot->result;
        retry->number = slot->number;
        admission_begin(retry, 0);
        retry->state = RETRY_STATE_ADMISSION;
    }
}

static void on_won(struct retry *retry, struct slot *slot, struct turn *turn)
{
    struct slot *loser = slot_other(retry, slot);
    if (loser != NULL) {
        /* A DELETE's 404, for one, may mean only that the other attempt got there first. */
        retry->in_doubt |= retry->facts.write && loser->result.sent && slot->result.status >= 300;
        slot_measure(retry, loser, turn->now_us);
        if (slot->hedge && retry->policy->hedge.after_us == AUTO) {
            slot_note_silence(retry, turn->now_us);
        }
        slot_drop(retry, loser, turn);
    }
    retry->succeeded = true;
    ending_settle(retry, STOP_NONE, turn);
}

static void consider_retry(struct retry *retry, struct turn *turn)
{
    enum stop stop = decision_plan_retry(retry, turn);
    if (stop == STOP_NONE) {
        retry->state = RETRY_STATE_PAYING;
    } else {
        ending_settle(retry, stop, turn);
    }
}

static void on_lost(struct retry *retry, struct slot *slot, struct turn *turn)
{
    enum failure failure = slot->result.failure;
    struct slot *other = slot_other(retry, slot);
    if (failure == FAILURE_DENIED || (failure == FAILURE_SHORTAGE && !slot->result.sent)) {
        retry->attempts--;
    }
    if (other != NULL) {
        result_heed(&other->result, &slot->result);
        slot_drop(retry, slot, turn);
    } else if (failure == FAILURE_SHORTAGE) {
        ending_fail(retry, STOP_OVERLOADED, turn);
    } else if (decision_wants_retry(retry, slot)) {
        consider_retry(retry, turn);
    } else {
        ending_settle(retry, STOP_NONE, turn);
    }
}

static void on_result(struct retry *retry, struct slot *slot, struct turn *turn)
{
    bool won = wins(retry, slot);
    slot_account(retry, slot, won, turn);
    decision_share_wait(retry, slot, turn->now_us);
    slot->state = SLOT_JUDGED;
    retry->last = slot->result;
    retry->current = slot != &retry->first;
    if (won) {
        on_won(retry, slot, turn);
    } else {
        on_lost(retry, slot, turn);
    }
}

/* A refusal costs the upstream nothing, so the other urls are dialed within the same attempt. */
static void on_refused(struct retry *retry, struct slot *slot, struct turn *turn)
{
    if (slot_move_on(retry, slot, turn->now_us)) {
        send_again(slot);
        return;
    }
    grace_on_refused(&retry_reachability(retry)->grace, turn->now_us);
    if (admission_is_deferred(retry, turn->now_us)) {
        on_refused_in_grace(retry, slot, turn);
    } else {
        on_result(retry, slot, turn);
    }
}

static void apply_failure_rule(const struct retry *retry, struct result *result)
{
    int outcome = result->failure == FAILURE_NONE ? 0 : result_outcome(result);
    int number = outcome == 0 ? 0 : retry->facts.failure_rules[outcome - 1];
    if (number > 0) {
        result_apply_rule(result, rule_at(&retry->policy->retry, (size_t)number - 1));
    }
}

static void judge(struct retry *retry, struct slot *slot, struct turn *turn)
{
    apply_failure_rule(retry, &slot->result);
    token_withdraw(retry);
    slot_note_doubt(retry, &slot->result);
    retry->ever_sent |= slot->result.sent;
    retry->may_have_run |= decision_may_have_run(retry, &slot->result);
    if (may_resend(retry, &slot->result, turn->now_us)) {
        retry->resent = true;
        send_again(slot);
    } else if (slot->result.failure == FAILURE_REFUSED) {
        on_refused(retry, slot, turn);
    } else {
        on_result(retry, slot, turn);
    }
}

/* Of two results, the worse is judged first, so that both count and the better is what is left. */
static struct slot *find_ended(struct retry *retry)
{
    struct slot *first = &retry->first;
    struct slot *second = retry->hedge;
    if (second == NULL || second->state != SLOT_ENDED) {
        return first->state == SLOT_ENDED ? first : NULL;
    }
    if (first->state != SLOT_ENDED || second->result.failure != FAILURE_NONE ||
        wins(retry, first)) {
        return second;
    }
    return first;
}

/* Passes on what the driver has reported, and ends an attempt that has had its time. */
static void catch_up(struct retry *retry, struct slot *slot, int64_t now_us)
{
    if (slot->connected) {
        slot->connected = false;
        grace_on_connected(&retry_reachability(retry)->grace, now_us);
    }
    if (slot->phase != PHASE_DIALING) {
        admission_leave(retry);
    }
    if (slot->state == SLOT_LIVE && now_us >= slot->timeout_at_us &&
        slot->timeout_at_us < retry_expiry_us(retry)) {
        slot->result.failure = FAILURE_TIMEOUT;
        slot->state = SLOT_ENDED;
    }
}

/* A response whose head came in time is not cut off by the client's FIN. */
static int64_t cutoff_us(struct retry *retry)
{
    EACH_SLOT (slot, retry) {
        if (slot->state == SLOT_LIVE && slot->phase == PHASE_RECEIVING) {
            return NEVER_US;
        }
    }
    return retry->cutoff_us;
}

static enum step run_out(struct retry *retry, int64_t limit_us, struct turn *turn)
{
    if (limit_us < retry_deadline_us(retry)) {
        return ending_expire(retry, STOP_CLIENT_LEFT, turn);
    }
    /* An upstream that is too slow for every deadline must still be throttled. */
    slot_tell_throttle(retry, false, turn->now_us);
    return ending_expire(retry, STOP_DEADLINE, turn);
}

static enum step await_results(struct retry *retry, struct turn *turn)
{
    int64_t until_us = time_min(retry_deadline_us(retry), cutoff_us(retry));
    if (turn->now_us >= until_us) {
        return run_out(retry, until_us, turn);
    }
    if (retry_client_left(retry)) {
        slot_give_up(retry, turn->now_us);
    }
    limiter_pause(&retry->protection->limiter, &retry->limiter_ticket,
                  retry->upload == UPLOAD_STARVED);
    EACH_SLOT (slot, retry) {
        if (slot->state == SLOT_AGAIN) {
            slot_relaunch(retry, slot, turn);
            return STEP_ACT;
        }
        if (slot->state == SLOT_LIVE && slot->timeout_at_us > turn->now_us) {
            until_us = time_min(until_us, slot->timeout_at_us);
        }
    }
    return hedge_poll(retry, turn, until_us);
}

enum step state_attempting(struct retry *retry, struct turn *turn)
{
    EACH_SLOT (slot, retry) {
        if (slot->state != SLOT_EMPTY) {
            catch_up(retry, slot, turn->now_us);
        }
    }
    struct slot *ended = find_ended(retry);
    if (ended == NULL) {
        return await_results(retry, turn);
    }
    judge(retry, ended, turn);
    return STEP_AGAIN;
}
