/*
 * A success is reported in two steps. Its head counts for the breakers and the replica, so that
 * long streams speak for a healthy upstream. Its end earns the budget's tokens or, if the response
 * was cut, takes the success back.
 */
#include "policy/slot.h"

static struct limiter *limiter_of(struct retry *retry)
{
    return &retry->protection->limiter;
}

static struct route_load *route_of(struct retry *retry)
{
    return circuit_route_load(&retry->circuit);
}

static struct replica *choose(struct retry *retry, const struct slot *slot, int64_t now_us)
{
    uint64_t named = UINT64_C(1) << retry->facts.url;
    struct replica_wish wish = {
        .tried = retry->tried,
        .excluded = slot->refused_urls | (retry->facts.url_choice == URL_ONLY ? ~named : 0),
        .preferred = retry->facts.url_choice == URL_PREFERRED ? named : 0,
        .moving_on = slot->refused_urls != 0,
    };
    return replica_choose(retry->replicas, &wish, now_us);
}

static void use(struct retry *retry, struct slot *slot, struct replica *replica)
{
    replica_release(slot->replica);
    slot->replica = replica;
    retry->tried |= replica->bit;
}

static void start(struct retry *retry, struct slot *slot, enum send_kind kind, struct turn *turn)
{
    slot->result = (struct result){.fault = slot->result.fault};
    slot->started_us = turn->now_us;
    slot->timeout_at_us = NEVER_US;
    slot->state = SLOT_LIVE;
    slot->phase = PHASE_DIALING;
    turn->action = (struct retry_action){
        .verb = RETRY_SEND,
        .slot = slot != &retry->first,
        .kind = kind,
        .number = slot->number,
        .fresh = kind == SEND_STALE || retry->admission.probing,
    };
}

void slot_launch(struct retry *retry, struct slot *slot, enum send_kind kind, struct turn *turn)
{
    *slot = (struct slot){
        .tickets = circuit_admit(&retry->circuit, retry->number == 0, turn->now_us),
        .number = retry->number,
        .hedge = kind == SEND_HEDGE,
        .refundable = kind == SEND_HEDGE || (retry->number > 0 && !retry->admission.free),
        .placed = true,
    };
    use(retry, slot, choose(retry, slot, turn->now_us));
    if (!slot->hedge && !retry->facts.background) {
        limiter_admit(limiter_of(retry), route_of(retry), &retry->limiter_ticket);
    }
    retry->attempts++;
    start(retry, slot, kind, turn);
}

bool slot_move_on(struct retry *retry, struct slot *slot, int64_t now_us)
{
    replica_on_unreachable(retry->replicas, slot->replica, now_us);
    slot->refused_urls |= UINT64_C(1) << slot->replica->url->index;
    struct replica *next = choose(retry, slot, now_us);
    if (next != NULL) {
        use(retry, slot, next);
    }
    return next != NULL;
}

void slot_relaunch(struct retry *retry, struct slot *slot, struct turn *turn)
{
    if (!slot->result.stale) {
        start(retry, slot, SEND_ELSEWHERE, turn);
        return;
    }
    slot->refused_urls = 0;
    use(retry, slot, choose(retry, slot, turn->now_us));
    start(retry, slot, SEND_STALE, turn);
}

void retry_locate(struct retry *retry, int slot, const struct address *reached, int64_t now_us)
{
    struct slot *attempt = retry_slot(retry, slot);
    struct replica *meant = attempt->replica;
    bool retired = list_is_empty(&meant->link);
    struct replica *replica = NULL;
    if (reached != NULL) {
        replica = replica_claim(retry->replicas, meant->url, reached);
    } else if (retired) {
        struct replica_wish wish = {retry->tried, .excluded = ~(UINT64_C(1) << meant->url->index)};
        replica = replica_choose(retry->replicas, &wish, now_us);
    }
    if (replica == NULL) {
        return;
    }
    if (replica != meant && !retired) {
        replica_on_unreachable(retry->replicas, meant, now_us);
    }
    use(retry, attempt, replica);
}

void slot_note_doubt(struct retry *retry, const struct result *result)
{
    /* Where a 409 is worth a retry, it says that a request with this key is still running. */
    bool locked = result->status == 409 && retry->facts.keyed &&
                  result_is_in(result, &retry->policy->retry.conditions);
    bool unanswered = (result->failure != FAILURE_NONE && result->failure != FAILURE_PARENT) ||
                      result->status == 502 || result->status == 504;
    retry->in_doubt |= retry->facts.write && result->sent && (unanswered || locked);
}

void slot_tell_throttle(struct retry *retry, bool success, int64_t now_us)
{
    if (!retry->facts.background) {
        throttle_record(&retry->protection->throttle, !retry->throttle_counted, success, now_us);
    }
    retry->throttle_counted = true;
}

/* A hedge that loses is cut short, so hedges would make the upstream look fast. */
void slot_measure(struct retry *retry, const struct slot *slot, int64_t now_us)
{
    if (retry->policy->hedge.percentile > 0 && !slot->hedge && !retry->resumed) {
        latency_record(&retry->protection->latency, now_us - slot->started_us);
    }
}

void slot_note_silence(struct retry *retry, int64_t now_us)
{
    const struct slot *slot = &retry->first;
    if (slot->state != SLOT_LIVE || slot->phase == PHASE_RECEIVING ||
        !retry->limiter_ticket.issued) {
        return;
    }
    const struct baseline *usual = limiter_baseline(limiter_of(retry), route_of(retry));
    if (baseline_is_known(usual) && !baseline_is_prompt(usual, now_us - slot->started_us)) {
        replica_on_failure(retry->replicas, slot->replica, now_us);
    }
}

/* The time that a client takes over its upload is no sign of a queue at the upstream. */
void slot_give_up(struct retry *retry, int64_t now_us)
{
    if (retry->upload == UPLOAD_WHOLE && retry->first.phase != PHASE_RECEIVING) {
        slot_note_silence(retry, now_us);
        limiter_on_given_up(limiter_of(retry), route_of(retry), &retry->limiter_ticket,
                            retry->first.started_us, now_us);
    }
}

/* A background call counts only as a probe, so that one endpoint cannot shut out the rest. */
static bool speaks_for_upstream(const struct slot *slot, enum circuit_result result)
{
    return slot->tickets.of[SCOPE_UPSTREAM].pass > PASS_FIRST && result != CIRCUIT_FAILURE &&
           result != CIRCUIT_CUT;
}

static void tell_circuit(struct retry *retry, struct slot *slot, enum circuit_result result,
                         struct turn *turn)
{
    if (retry->facts.background && !speaks_for_upstream(slot, result)) {
        result = CIRCUIT_CANCELLED;
    }
    circuit_record(&retry->circuit, &slot->tickets, result, turn->now_us, turn->rng);
}

/* The upstream is alive and serving this traffic, which a rate limit shows too. */
static void account_alive(struct retry *retry, struct slot *slot, struct turn *turn)
{
    tell_circuit(retry, slot, retry->breaker_counted ? CIRCUIT_SAVED : CIRCUIT_SUCCESS, turn);
    retry->breaker_counted = false;
    replica_on_success(retry->replicas, slot->replica, turn->now_us);
}

static void account_success(struct retry *retry, struct slot *slot, bool wins, struct turn *turn)
{
    slot->succeeded = true;
    slot->refundable &= wins;
    slot_measure(retry, slot, turn->now_us);
    if (!slot->hedge) {
        limiter_on_answer(limiter_of(retry), route_of(retry), &retry->limiter_ticket,
                          slot->started_us, turn->now_us);
    }
}

static void account_failure(struct retry *retry, struct slot *slot, struct turn *turn)
{
    const struct result *result = &slot->result;
    bool unreachable = result_outcome(result) == OUTCOME_CONNECT_FAILURE;
    tell_circuit(retry, slot, unreachable ? CIRCUIT_UNREACHABLE : CIRCUIT_FAILURE, turn);
    retry->breaker_counted |= slot->number == 0;
    if (!unreachable) {
        replica_on_failure(retry->replicas, slot->replica, turn->now_us);
    } else if (result->failure != FAILURE_REFUSED) {
        replica_on_unreachable(retry->replicas, slot->replica, turn->now_us);
    }
    if (result->failure == FAILURE_TIMEOUT) {
        slot_measure(retry, slot, turn->now_us);
    }
    if (result->failure == FAILURE_TIMEOUT && !slot->hedge) {
        slot_give_up(retry, turn->now_us);
    }
}

/* Takes back what the head counted for. The breakers judge nothing older than their window. */
static void account_cut(struct retry *retry, struct slot *slot, struct turn *turn)
{
    slot->succeeded = false;
    if (turn->now_us - slot->started_us <= retry->protection->settings.breaker.window_us) {
        tell_circuit(retry, slot, CIRCUIT_CUT, turn);
        retry->breaker_counted = true;
        replica_on_cut(retry->replicas, slot->replica, turn->now_us);
    }
}

static bool is_failure(const struct retry *retry, const struct result *result)
{
    return result_outcome(result) != 0 && !result->shared && !result->moot &&
           !result_is_throttling(result) && !result_is_success(result, &retry->policy->retry);
}

void slot_account(struct retry *retry, struct slot *slot, bool wins, struct turn *turn)
{
    const struct result *result = &slot->result;
    if (slot->succeeded) {
        account_cut(retry, slot, turn);
    } else if (wins || result_is_success(result, &retry->policy->retry)) {
        slot_tell_throttle(retry, true, turn->now_us);
        account_alive(retry, slot, turn);
        account_success(retry, slot, wins, turn);
    } else if (result_is_throttling(result)) {
        slot_tell_throttle(retry, false, turn->now_us);
        account_alive(retry, slot, turn);
    } else if (is_failure(retry, result)) {
        slot_tell_throttle(retry, false, turn->now_us);
        account_failure(retry, slot, turn);
    } else if (result->moot && !slot->hedge) {
        slot_give_up(retry, turn->now_us);
    }
    if (!slot->hedge) {
        limiter_cancel(limiter_of(retry), route_of(retry), &retry->limiter_ticket);
    }
}

static void settle(struct retry *retry, struct slot *slot, struct turn *turn)
{
    struct budget *budget = &retry->protection->budget;
    if (slot->succeeded && result_is_success(&slot->result, &retry->policy->retry)) {
        budget_refill(budget, turn->now_us);
        budget_on_success(budget, slot->refundable);
    } else {
        if (slot->succeeded && is_failure(retry, &slot->result)) {
            account_cut(retry, slot, turn);
        }
        tell_circuit(retry, slot, CIRCUIT_CANCELLED, turn);
    }
    if (!slot->hedge) {
        limiter_cancel(limiter_of(retry), route_of(retry), &retry->limiter_ticket);
    }
}

void slot_drop(struct retry *retry, struct slot *slot, struct turn *turn)
{
    if (slot->state != SLOT_EMPTY) {
        settle(retry, slot, turn);
        replica_release(slot->replica);
        slot->replica = NULL;
        /* One that was to be sent again has been dropped already. */
        slot->dropped |= slot->state != SLOT_AGAIN;
        slot->state = SLOT_EMPTY;
    }
    if (slot->placed && retry->facts.background) {
        bulkhead_release_spare(&retry->protection->bulkhead);
    } else if (slot->placed) {
        bulkhead_release(&retry->protection->bulkhead);
    }
    slot->placed = false;
}
