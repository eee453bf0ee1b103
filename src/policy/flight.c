/* The state in which attempts are under way: their timeouts, and what each one's end leads to. */
#include "policy/machine.h"

#define PROBE_UPLOAD_US SECOND_US

static struct slot *other_slot(struct retry *retry, const struct slot *slot)
{
    return &retry->slots[slot == retry->slots ? 1 : 0];
}

/* Whether the result is the answer that the request was after. */
static bool wins(const struct retry *retry, const struct slot *slot)
{
    return result_is_success(&slot->result, &retry->policy->retry) &&
           !verdict_wants_retry(retry, slot);
}

static bool may_resend(const struct retry *retry, const struct result *result, int64_t now_us)
{
    bool welcome = result->advice != ADVICE_STOP && result->retry_after_us <= 0;
    return result->stale && !retry->resent && !retry->body_lost && welcome &&
           now_us < time_min(machine_deadline_us(retry), retry->cutoff_us) &&
           verdict_is_safe(retry, result);
}

/* The attempt never was, as far as any count goes. */
static void undo(struct retry *retry, struct slot *slot)
{
    retry->attempts--;
    slot_drop(retry, slot);
}

static void on_refused_in_grace(struct retry *retry, struct slot *slot, int64_t now_us)
{
    undo(retry, slot);
    if (other_slot(retry, slot)->state == SLOT_EMPTY) {
        retry->last = slot->result;
        retry->number = slot->number;
        admission_begin(retry, now_us);
    }
}

static void on_won(struct retry *retry, struct slot *slot, int64_t now_us)
{
    struct slot *loser = other_slot(retry, slot);
    if (loser->state != SLOT_EMPTY) {
        /* A DELETE's 404, for one, may mean only that the other attempt got there first. */
        retry->in_doubt |= retry->facts.write && loser->result.sent && slot->result.status >= 300;
        hedge_measure(retry, loser, now_us);
        slot_drop(retry, loser);
    }
    retry->succeeded = true;
    machine_settle(retry, STOP_NONE);
}

static void on_lost(struct retry *retry, struct slot *slot, struct turn *turn)
{
    enum failure failure = slot->result.failure;
    if (failure == FAILURE_DENIED || (failure == FAILURE_SHORTAGE && !slot->result.sent)) {
        retry->attempts--;
    }
    if (other_slot(retry, slot)->state != SLOT_EMPTY) {
        result_heed(&other_slot(retry, slot)->result, &slot->result);
        slot_drop(retry, slot);
    } else if (failure == FAILURE_SHORTAGE) {
        machine_fail(retry, STOP_OVERLOADED);
    } else if (verdict_wants_retry(retry, slot)) {
        verdict_reach(retry, turn);
    } else {
        machine_settle(retry, STOP_NONE);
    }
}

static void judge(struct retry *retry, struct slot *slot, struct turn *turn)
{
    const struct result *result = &slot->result;
    machine_stop_asking(retry);
    slot_note_doubt(retry, result);
    if (may_resend(retry, result, turn->now_us)) {
        retry->resent = true;
        slot->state = SLOT_STALE;
        slot->dropped = true;
        return;
    }
    if (result->failure == FAILURE_REFUSED) {
        grace_on_refused(&retry->protection->grace, turn->now_us);
        if (admission_is_deferred(retry, turn->now_us)) {
            on_refused_in_grace(retry, slot, turn->now_us);
            return;
        }
    }
    bool won = wins(retry, slot);
    slot_account(retry, slot, won, turn);
    slot->state = SLOT_JUDGED;
    retry->last = *result;
    retry->current = slot == retry->slots ? 0 : 1;
    if (won) {
        on_won(retry, slot, turn->now_us);
    } else {
        on_lost(retry, slot, turn);
    }
}

/* Of two results, the worse is judged first, so that both count and the better is what is left. */
static struct slot *find_ended(struct retry *retry)
{
    struct slot *first = &retry->slots[0];
    struct slot *second = &retry->slots[1];
    if (second->state != SLOT_ENDED) {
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
        grace_on_connected(&retry->protection->grace, now_us);
    }
    if (slot->phase != PHASE_DIALING) {
        machine_stop_waiting(retry);
    }
    if (slot->state == SLOT_LIVE && now_us >= slot->timeout_at_us &&
        slot->timeout_at_us < time_min(machine_deadline_us(retry), retry->cutoff_us)) {
        slot->result.failure = FAILURE_TIMEOUT;
        slot->state = SLOT_ENDED;
    }
}

/* A response whose head came in time is not cut off by the client's FIN. */
static int64_t cutoff_us(const struct retry *retry)
{
    for (int i = 0; i < RETRY_SLOTS; i++) {
        if (retry->slots[i].state == SLOT_LIVE && retry->slots[i].phase == PHASE_RECEIVING) {
            return NEVER_US;
        }
    }
    return retry->cutoff_us;
}

static void run_out(struct retry *retry, int64_t limit_us, int64_t now_us)
{
    if (limit_us < machine_deadline_us(retry)) {
        machine_expire(retry, STOP_CLIENT_LEFT);
        return;
    }
    /* An upstream that is too slow for every deadline must still be throttled. */
    slot_tell_throttle(retry, false, now_us);
    machine_expire(retry, STOP_DEADLINE);
}

/* One slow client must not keep the breaker shut for all. Returns when to look again. */
static int64_t tend_probe(struct retry *retry, int64_t now_us)
{
    struct breaker_ticket *ticket = &retry->slots[0].ticket;
    if (!ticket->probing || retry->upload != UPLOAD_STARVED) {
        return NEVER_US;
    }
    int64_t limit_us = retry->waiter.arrived_us + PROBE_UPLOAD_US;
    if (now_us < limit_us) {
        return limit_us;
    }
    breaker_make_way(&retry->protection->breaker, ticket);
    return NEVER_US;
}

static bool keep_flying(struct retry *retry, struct turn *turn)
{
    int64_t until_us = time_min(machine_deadline_us(retry), cutoff_us(retry));
    if (turn->now_us >= until_us) {
        run_out(retry, until_us, turn->now_us);
        return false;
    }
    until_us = time_min(until_us, tend_probe(retry, turn->now_us));
    for (int i = 0; i < RETRY_SLOTS; i++) {
        const struct slot *slot = &retry->slots[i];
        if (slot->state == SLOT_STALE) {
            slot_resend(retry, i, turn);
            return true;
        }
        if (slot->state == SLOT_LIVE && slot->timeout_at_us > turn->now_us) {
            until_us = time_min(until_us, slot->timeout_at_us);
        }
    }
    if (retry->delay_us == NEVER_US) {
        return machine_wait(turn, until_us);
    }
    hedge_poll(retry, turn, until_us);
    return true;
}

bool state_flying(struct retry *retry, struct turn *turn)
{
    for (int i = 0; i < RETRY_SLOTS; i++) {
        if (retry->slots[i].state != SLOT_EMPTY) {
            catch_up(retry, &retry->slots[i], turn->now_us);
        }
    }
    struct slot *ended = find_ended(retry);
    if (ended == NULL) {
        return keep_flying(retry, turn);
    }
    judge(retry, ended, turn);
    return false;
}
