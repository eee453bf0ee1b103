/* The tests of a retry, in the order that gives the stop reason. */
#include "policy/decision.h"

#include "policy/admission.h"
#include "policy/backoff.h"

/* How long an earlier attempt of the same call may keep its Idempotency-Key locked. */
#define CONFLICT_WAIT_US (30 * SECOND_US)
/* The longest backoff meanwhile, since the answer is ready as soon as the key is free. */
#define CONFLICT_POLL_US (2 * SECOND_US)

static bool is_unprocessed(const struct retry *retry, const struct result *result)
{
    return result->advice == ADVICE_RETRY ||
           (result->failure == FAILURE_NONE &&
            result_is_in(result, &retry->policy->retry.unprocessed_statuses));
}

/* The 409 may only mean that another attempt with the same key is still running. */
static bool met_own_attempt(const struct retry *retry, const struct slot *slot)
{
    return slot->result.status == 409 && retry->facts.keyed &&
           (retry->in_doubt || slot->hedge ||
            (retry->hedge != NULL && retry->hedge->state != SLOT_EMPTY));
}

static bool is_conflict(struct retry *retry)
{
    return met_own_attempt(retry, retry_slot(retry, retry->current));
}

/* It would have been resent at once, whatever the conditions, but the server asked for a wait. */
static bool is_put_off(const struct retry *retry, const struct result *result)
{
    return result->stale && !retry->resent && result->retry_after_us > 0;
}

bool decision_wants_retry(const struct retry *retry, const struct slot *slot)
{
    const struct result *result = &slot->result;
    return result_outcome(result) != 0 &&
           (result->ruled || result_is_in(result, &retry->policy->retry.conditions) ||
            is_unprocessed(retry, result) || met_own_attempt(retry, slot) ||
            is_put_off(retry, result));
}

bool decision_is_safe(const struct retry *retry, const struct result *result)
{
    if (!result->sent || retry->facts.single_use || (retry->facts.enforced && retry->in_doubt)) {
        return !result->sent;
    }
    if (request_is_repeatable(&retry->facts) || is_unprocessed(retry, result)) {
        return true;
    }
    /* A conditional write that may have run unseen would meet its own change, and get a 412. */
    return retry->facts.listed_method && result->failure == FAILURE_NONE;
}

static bool is_turned_away(const struct retry *retry, const struct result *result)
{
    return result_is_rate_limit(result) || result->status == 503 || is_unprocessed(retry, result);
}

bool decision_may_have_run(const struct retry *retry, const struct result *result)
{
    return result->sent && result->failure == FAILURE_NONE && result->status != 529 &&
           !is_turned_away(retry, result);
}

bool retry_was_turned_away(const struct retry *retry)
{
    return retry->last.failure == FAILURE_NONE && is_turned_away(retry, &retry->last);
}

void decision_share_wait(struct retry *retry, struct slot *slot, int64_t now_us)
{
    struct protection *protection = retry->protection;
    struct result *result = &slot->result;
    int64_t longest_us = retry->policy->retry.max_retry_after_us;
    int64_t wait_us = time_min(result->retry_after_us, longest_us);
    retry->admission.free = false;
    if (wait_us <= 0 || result->ruled_final || retry->facts.background) {
        return;
    }
    /* A second replica that tells one call to wait speaks of the request, and not of itself. */
    if (result->status == 503 && !result->limited && retry->facts.url_choice == URL_ANY &&
        !retry->sent_elsewhere) {
        result->elsewhere = replica_on_wait(retry->replicas, slot->replica, wait_us, now_us);
        retry->sent_elsewhere = result->elsewhere;
    } else if (result_is_rate_limit(result) && protection->settings.throttle.hold &&
               result->retry_after_us <= longest_us) {
        bool held =
            hold_on_limit(&protection->holds, retry->facts.quota, wait_us, longest_us, now_us);
        retry->admission.free = held && protection->settings.budget.ratio == AUTO;
    }
}

/* Whoever makes retries of its own gets none on top. */
static int most_retries(const struct retry *retry)
{
    bool own = retry->facts.client_retry || retry->facts.background;
    return own ? 0 : retry->policy->retry.max_retries;
}

static bool has_retries_left(struct retry *retry, int64_t now_us)
{
    int most = most_retries(retry);
    if (!is_conflict(retry)) {
        return retry->retries - retry->conflicts < most;
    }
    if (retry->conflict_until_us == 0) {
        retry->conflict_until_us = now_us + CONFLICT_WAIT_US;
    }
    return most > 0 && now_us < retry->conflict_until_us;
}

static enum stop test_request(struct retry *retry, int64_t now_us)
{
    const struct result *last = &retry->last;
    if (last->advice == ADVICE_STOP) {
        return STOP_TOLD_NOT_TO;
    }
    if (!decision_is_safe(retry, last)) {
        return STOP_NOT_IDEMPOTENT;
    }
    if (retry->body_lost) {
        return STOP_BODY_TOO_LARGE;
    }
    if (!has_retries_left(retry, now_us)) {
        return STOP_MAX_RETRIES;
    }
    int64_t longest_us = time_min(retry->policy->retry.max_retry_after_us, NEVER_US - 1);
    return last->retry_after_us > longest_us && !last->elsewhere ? STOP_RETRY_AFTER : STOP_NONE;
}

static int64_t draw_delay_us(struct retry *retry, struct turn *turn)
{
    int64_t asked_us = retry->last.retry_after_us;
    if (retry->last.elsewhere) {
        return 0;
    }
    if (asked_us > 0) {
        return asked_us + rng_between(turn->rng, 0, asked_us / 5);
    }
    retry->previous_backoff_us =
        backoff_delay_us(&retry->policy->backoff, retry->retries, retry->previous_backoff_us,
                         result_is_throttling(&retry->last), turn->rng);
    int64_t most_us = is_conflict(retry)
                          ? time_min(retry->conflict_until_us - turn->now_us, CONFLICT_POLL_US)
                          : NEVER_US;
    return time_min(retry->previous_backoff_us, most_us);
}

enum stop decision_plan_retry(struct retry *retry, struct turn *turn)
{
    enum stop stop = test_request(retry, turn->now_us);
    if (stop == STOP_NONE) {
        admission_begin(retry, turn->now_us + draw_delay_us(retry, turn));
    }
    return stop;
}

enum stop decision_confirm_retry(struct retry *retry, int64_t now_us)
{
    int64_t delay_us = time_max(retry->not_before_us - now_us, 0);
    if (retry_client_left(retry)) {
        return STOP_CLIENT_LEFT;
    }
    if (delay_us >= retry_time_left_us(retry, now_us)) {
        return STOP_DEADLINE;
    }
    if (!circuit_allows(&retry->circuit, false, now_us)) {
        return STOP_BREAKER_OPEN;
    }
    return admission_start_waiting(retry) ? STOP_NONE : STOP_OVERLOADED;
}

void decision_grant_retry(struct retry *retry)
{
    retry->conflicts += is_conflict(retry);
    retry->resent |= is_put_off(retry, &retry->last);
    retry->retries++;
    retry->number = retry->retries + retry->hedged;
}

bool retry_may_follow_head(const struct retry *retry)
{
    const struct retry_settings *settings = &retry->policy->retry;
    bool after_reset = request_is_repeatable(&retry->facts) && retry->upload == UPLOAD_WHOLE &&
                       outcome_set_has(&settings->conditions, OUTCOME_RESET);
    /* Only its trailers will say whether a gRPC call may be repeated. */
    return (after_reset || retry->facts.grpc) && !retry->body_lost &&
           retry->retries - retry->conflicts < most_retries(retry);
}

static bool stop_invites_fallback(const struct retry *retry, int64_t now_us)
{
    switch (retry->stop) {
    case STOP_BREAKER_OPEN:
    case STOP_MAX_RETRIES:
    case STOP_RETRY_AFTER:
    case STOP_BUDGET:
    case STOP_THROTTLED:
    case STOP_OVERLOADED:
        return true;
    case STOP_DEADLINE:
        /* The wait that this upstream asked for did not fit, but another's answer may. */
        return retry->last.status != 0 && retry_time_left_us(retry, now_us) > 0;
    default:
        return retry->stop == STOP_TOLD_NOT_TO && retry->last.ruled_final;
    }
}

bool retry_may_fall_back(const struct retry *retry, int64_t now_us)
{
    const struct result *last = &retry->last;
    const struct request_facts *facts = &retry->facts;
    if (!stop_invites_fallback(retry, now_us) || retry_client_left(retry) || retry->resumed ||
        facts->background || (facts->enforced && retry->ever_sent)) {
        return false;
    }
    /* A key makes a repeat safe only where it has been seen, which the fallback has not. */
    bool only_by_key =
        facts->keyed && facts->write && (!facts->listed_method || facts->conditional);
    if (retry->in_doubt || (retry->may_have_run && only_by_key)) {
        return facts->safe && !facts->single_use;
    }
    return decision_is_safe(retry, last);
}
