/* Each check knows one way in which a policy's keys defeat each other, or do harm. */
#include "config/policy_checks.h"

#include "base/units.h"
#include "config/faults.h"
#include "policy/backoff.h"
#include "policy/breaker.h"

#define DURATION(duration_us) units_format_duration(duration_us, (char[UNITS_TEXT_SIZE]){0})

enum {
    SAMPLE_RUNS = 32,
    SAMPLED_RETRIES = 1000,
};

/* Draws real delays, since decorrelated jitter has no simple mean. */
static int typical_retries(const struct policy *policy, int most)
{
    struct rng rng = {0};
    int total = 0;
    for (int run = 0; run < SAMPLE_RUNS; run++) {
        int64_t delay_us = 0;
        int64_t elapsed_us = 0;
        for (int n = 0; n < most && elapsed_us < policy->timeouts.total_us; n++) {
            delay_us = backoff_delay_us(&policy->backoff, n, delay_us, false, &rng);
            elapsed_us += delay_us;
            total += elapsed_us < policy->timeouts.total_us;
        }
    }
    return (total + SAMPLE_RUNS / 2) / SAMPLE_RUNS;
}

static bool check_deadline(const struct policy *policy, struct error *cause)
{
    int retries = policy->retry.max_retries;
    int64_t total_us = policy->timeouts.total_us;
    if (retries == 0 || backoff_range(&policy->backoff, retries - 1).high_us < total_us / retries) {
        return true;
    }
    int most = retries < SAMPLED_RETRIES ? retries : SAMPLED_RETRIES;
    int reached = typical_retries(policy, most);
    return reached == most ||
           error_set(cause,
                     "the deadline, timeouts.total (%s), leaves time for %s%d of the %d retries in "
                     "retry.max_retries; the rest are unreachable",
                     DURATION(total_us), policy->backoff.jitter == JITTER_NONE ? "" : "about ",
                     reached, retries);
}

/* A timeout that is off is left alone: its owner means the deadline to do the work. */
static bool check_timeout(const char *key, int64_t timeout_us, int64_t total_us, const char *what,
                          struct error *cause)
{
    return timeout_us <= total_us || timeout_us == NEVER_US ||
           error_set(cause,
                     "timeouts.%s (%s) is longer than timeouts.total (%s), so %s that hangs is "
                     "never retried",
                     key, DURATION(timeout_us), DURATION(total_us), what);
}

static bool check_attempt(const struct policy *policy, struct error *cause)
{
    const struct timeout_settings *timeouts = &policy->timeouts;
    return check_timeout("attempt", timeouts->attempt_us, timeouts->total_us, "an attempt", cause);
}

static bool check_connect(const struct policy *policy, struct error *cause)
{
    const struct timeout_settings *timeouts = &policy->timeouts;
    return check_timeout("connect", timeouts->connect_us, timeouts->total_us, "a dial", cause);
}

static bool check_backoff(const struct policy *policy, struct error *cause)
{
    const struct backoff_settings *backoff = &policy->backoff;
    return backoff->base_us <= backoff->max_us ||
           error_set(cause, "backoff.base (%s) is above backoff.max (%s), which caps every delay",
                     DURATION(backoff->base_us), DURATION(backoff->max_us));
}

static bool check_breaker(const struct policy *policy, struct error *cause)
{
    const struct breaker_settings *breaker = &policy->protection.breaker;
    int64_t first_us = breaker_first_pause_us(breaker);
    int64_t longest_us = breaker_longest_pause_us(breaker);
    return !breaker->enabled || first_us <= longest_us ||
           error_set(cause, "breaker.open (%s) is above breaker.max_open (%s)", DURATION(first_us),
                     DURATION(longest_us));
}

static bool check_hedge(const struct policy *policy, struct error *cause)
{
    const struct timeout_settings *timeouts = &policy->timeouts;
    int64_t limit_us = time_min(attempt_timeout_us(timeouts), timeouts->total_us);
    return policy->hedge.after_us < limit_us ||
           error_set(cause, "hedge.after (%s) is not below timeouts.%s (%s), so no hedge starts",
                     DURATION(policy->hedge.after_us),
                     limit_us == timeouts->attempt_us ? "attempt" : "total", DURATION(limit_us));
}

static bool check_budget(const struct policy *policy, struct error *cause)
{
    const struct budget_settings *budget = &policy->protection.budget;
    if (!budget->enabled || policy->retry.max_retries == 0) {
        return true;
    }
    if (budget->burst == 0) {
        return error_set(cause, "budget.burst is 0, so no retry ever gets a token");
    }
    if (budget->ratio == 0 && budget->min_per_second == 0) {
        return error_set(cause, "budget.ratio and budget.min_per_second are both 0, so a spent "
                                "budget never refills");
    }
    return budget->ratio <= 1 ||
           error_set(cause, "budget.ratio allows %g retries for each success; did you mean %g%%?",
                     budget->ratio, budget->ratio);
}

static bool check_methods(const struct policy *policy, struct error *cause)
{
    bool post = name_list_has(&policy->retry.methods, STR("POST"));
    return !(post || name_list_has(&policy->retry.methods, STR("PATCH"))) ||
           error_set(cause,
                     "retry.methods has %s, so such a request may run twice; if the upstream takes "
                     "keys, retry.idempotency_key: generate is safer",
                     post ? "POST" : "PATCH");
}

static bool check_statuses(const struct policy *policy, struct error *cause)
{
    const struct outcome_set *unprocessed = &policy->retry.unprocessed_statuses;
    return !(outcome_set_has(unprocessed, 502) || outcome_set_has(unprocessed, 504)) ||
           error_set(cause, "retry.unprocessed_statuses has 502 or 504, which a gateway also sends "
                            "after the work was done, so a write may run twice");
}

/* A rule that tests a header or the body looks for an error that the status hides. */
static bool rules_repeat(const struct rule_list *rules, int status)
{
    for (size_t i = 0; i < rules->count; i++) {
        const struct rule *rule = &rules->items[i];
        if (rule->then != RULE_STOP && rule->header.count == 0 && rule->body.count == 0 &&
            outcome_set_has(&rule->status, status)) {
            return true;
        }
    }
    return false;
}

static bool check_successes(const struct policy *policy, struct error *cause)
{
    for (int status = 200; status < 300; status++) {
        bool unprocessed = outcome_set_has(&policy->retry.unprocessed_statuses, status);
        if (unprocessed || outcome_set_has(&policy->retry.conditions, status)) {
            return error_set(cause, "retry.%s has %d, so a request that succeeds is sent again",
                             unprocessed ? "unprocessed_statuses" : "conditions", status);
        }
        if (rules_repeat(&policy->retry.rules, status)) {
            return error_set(cause,
                             "retry.rules has %d with no header or body to test, so a request "
                             "that succeeds is sent again",
                             status);
        }
    }
    return true;
}

static bool check_waiting(const struct policy *policy, struct error *cause)
{
    return policy->protection.limits.max_waiting > 0 || policy->retry.max_retries == 0 ||
           error_set(cause, "limits.max_waiting is 0, so no request can wait for a retry");
}

static bool check_faults(const struct policy *policy, struct error *cause)
{
    char text[FAULTS_TEXT_SIZE];
    return !faults_are_on(&policy->faults) ||
           error_set(cause, "faults are on: %s", faults_describe(&policy->faults, text));
}

static bool check_outbox(const struct policy *policy, struct error *cause)
{
    const struct outbox_settings *outbox = &policy->outbox;
    return outbox->mode == OUTBOX_OFF || outbox->base_us <= outbox->max_us ||
           error_set(cause, "outbox.base (%s) is above outbox.max (%s), which caps every delay",
                     DURATION(outbox->base_us), DURATION(outbox->max_us));
}

policy_check *const policy_checks[] = {
    check_deadline, check_attempt, check_connect, check_backoff,  check_breaker,
    check_hedge,    check_budget,  check_methods, check_statuses, check_successes,
    check_waiting,  check_faults,  check_outbox,  NULL,
};
