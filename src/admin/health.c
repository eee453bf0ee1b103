/* Judges an upstream by a list of rules, of which the first that finds something decides. */
#include "admin/health.h"

#include "base/units.h"

#include <inttypes.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

/* Fewer failures than this are a mishap, however few the requests. */
#define OUTAGE_FAILURES 3
#define OUTAGE_SILENCE_US (10 * SECOND_US)
#define STALL_US (2 * SECOND_US) /* with no success, after which earlier ones count for nothing */
#define RECOVERY_QUIET_US (2 * SECOND_US)
#define RECOVERY_CHANCE 0.002 /* that as many successes in a row are luck */
#define FRESH_CAUSE_US (10 * SECOND_US)

struct exam {
    const struct series *series;
    int64_t step, now_us;
    struct tally minute;
    uint64_t requests, failed, retries; /* of that minute */
    bool recovered;
    struct diagnosis diagnosis;
};

/* Returns true, so that a rule can end with it. */
__attribute__((format(printf, 3, 4))) static bool conclude(struct exam *exam, enum health health,
                                                           const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(exam->diagnosis.summary, SUMMARY_SIZE, format, arguments);
    va_end(arguments);
    exam->diagnosis.health = exam->diagnosis.severity = health;
    return true;
}

static bool is_outage(const struct exam *exam)
{
    return exam->failed * 10 > exam->requests && exam->failed + exam->retries >= OUTAGE_FAILURES;
}

/* ---- Whether the failures of the last minute are over ---- */

/* The minute's share is too low for a short outage, and a step's is too rough for a slow one. */
static bool has_run_of_successes(const struct exam *exam)
{
    const struct tally *total = &exam->series->total;
    uint64_t before = MAX(exam->requests - MIN(total->success_run, exam->requests), exam->failed);
    double share = fmax((double)exam->failed / (double)(before + 1),
                        recent_worst_share(exam->series->recent, exam->step));
    return exam->now_us - total->last_failed_us >= RECOVERY_QUIET_US &&
           pow(1 - share, (double)total->success_run) < RECOVERY_CHANCE;
}

/* A busy upstream always fails a few requests, and would never have a long run. */
static bool has_far_fewer_failures(const struct exam *exam)
{
    struct point now = recent_point(exam->series->recent, exam->step);
    struct point before = recent_point(exam->series->recent, exam->step + RECENT_STEPS - 1);
    double requests = (double)now.requests + before.requests;
    double failed = (double)now.failed + before.failed;
    double expected = requests * (double)exam->failed / (double)exam->requests;
    return expected >= 10 && failed * 10 <= expected && failed * 100 <= requests;
}

static bool has_recovered(const struct exam *exam)
{
    return exam->failed > 0 && (has_run_of_successes(exam) || has_far_fewer_failures(exam));
}

/* ---- The rules ---- */

static bool judge_whole_breaker(struct exam *exam)
{
    const struct series *series = exam->series;
    if (series->overrides.breaker == FORCE_OPEN) {
        exam->diagnosis.cause = (struct cause){0};
        return conclude(exam, HEALTH_FAILING, "The breaker is forced open: requests are refused.");
    }
    if (series->view.whole_breaker == BREAKER_OPEN) {
        return conclude(exam, HEALTH_FAILING, "The breaker is open: requests are refused.");
    }
    if (series->view.whole_breaker == BREAKER_CLOSED || exam->recovered) {
        return false;
    }
    return exam->requests == 0
               ? conclude(exam, HEALTH_STRAINED, "The breaker is half-open, with no recent probe.")
               : conclude(exam, HEALTH_FAILING,
                          "The breaker is half-open: only probes get through.");
}

/*
 * An upstream with one route and one caller trips the same breaker whether it is dead or that route
 * is broken. What tells the two apart is whether anything else succeeds meanwhile.
 */
static bool judge_narrow_breakers(struct exam *exam)
{
    const struct series *series = exam->series;
    bool open = series->view.breaker == BREAKER_OPEN;
    /* A half-open one whose traffic has gone away refuses nobody. */
    if (series->view.breaker == BREAKER_CLOSED ||
        (!open && (exam->recovered || (exam->failed == 0 && exam->requests > 0)))) {
        return false;
    }
    if (exam->step < series->served_until_step) {
        uint64_t rejected = exam->minute.requests[REQUEST_REJECTED];
        return (exam->failed - rejected) * 2 > exam->requests - rejected && !exam->recovered
                   ? conclude(
                         exam, HEALTH_FAILING,
                         "Some routes or callers are shut out, and most requests that were sent "
                         "failed.")
                   : conclude(exam, HEALTH_STRAINED,
                              "Some routes or callers are shut out. The rest are served.");
    }
    if (open) {
        return conclude(
            exam, HEALTH_FAILING,
            "The breaker is open for some routes or callers, and nothing else succeeds.");
    }
    return conclude(
        exam, is_outage(exam) ? HEALTH_FAILING : HEALTH_STRAINED,
        "The breaker is half-open for some routes or callers: only probes get through.");
}

static bool say_failures(struct exam *exam, enum health health)
{
    return conclude(exam, health, "%" PRIu64 " of %" PRIu64 " request%s failed in the last minute.",
                    exam->failed, exam->requests, units_plural(exam->requests));
}

static bool judge_outage(struct exam *exam)
{
    return is_outage(exam) && !exam->recovered && say_failures(exam, HEALTH_FAILING);
}

/* Clients that wait for each answer send few in an outage, so its share of the minute is small. */
static bool judge_failure_run(struct exam *exam)
{
    const struct tally *total = &exam->series->total;
    uint64_t run = MIN(total->failure_run, exam->failed);
    return run >= OUTAGE_FAILURES && total->last_failed_us - total->last_success_us >= STALL_US &&
           conclude(exam, HEALTH_FAILING, "The last %" PRIu64 " requests have all failed.", run);
}

/* The restart grace, and then the backoff, hide a dead upstream from the counts for seconds. */
static bool judge_refusals(struct exam *exam)
{
    uint64_t waiting = (uint64_t)exam->series->view.waiting;
    if (!exam->series->refusing || waiting == 0) {
        return false;
    }
    exam->diagnosis.cause = (struct cause){CAUSE_FAILURE, FAILURE_REFUSED, .count = 1};
    return conclude(exam, exam->retries >= OUTAGE_FAILURES ? HEALTH_FAILING : HEALTH_STRAINED,
                    "%" PRIu64 " request%s for it to come back.", waiting,
                    waiting == 1 ? " waits" : "s wait");
}

/* A request that hangs is in no count until it ends, which may be in a quarter of an hour. */
static bool judge_silence(struct exam *exam)
{
    const struct series *series = exam->series;
    uint64_t count = (uint64_t)series->overdue.count;
    uint64_t beside = exam->now_us - series->total.last_success_us < STALL_US ? exam->requests : 0;
    if (count * 100 <= beside) {
        return false;
    }
    if (exam->diagnosis.cause.last_us < exam->now_us - FRESH_CAUSE_US) {
        exam->diagnosis.cause = (struct cause){0};
    }
    bool outage = count >= OUTAGE_FAILURES && count * 10 > beside &&
                  series->overdue.longest_us >= OUTAGE_SILENCE_US;
    return conclude(exam, outage ? HEALTH_FAILING : HEALTH_STRAINED,
                    "%" PRIu64 " request%s had no answer for %s%" PRId64 " s.", count,
                    count == 1 ? " has" : "s have", count == 1 ? "" : "up to ",
                    series->overdue.longest_us / SECOND_US);
}

static bool judge_restraints(struct exam *exam)
{
    if (exam->series->limit_source == LIMIT_FOUND) {
        return conclude(exam, HEALTH_STRAINED,
                        "It was overloaded, so requests past the concurrency limit are refused.");
    }
    return exam->series->view.held > 0 &&
           conclude(exam, HEALTH_STRAINED, "Requests are held for its rate limit.");
}

static bool judge_failures(struct exam *exam)
{
    bool budget_ran_out = exam->minute.stops[STOP_BUDGET] > 0;
    if (exam->failed * 100 <= exam->requests && !budget_ran_out) {
        return false;
    }
    if (exam->recovered) {
        conclude(exam, HEALTH_RECOVERING,
                 "It answers again. %" PRIu64 " request%s failed in the last minute.", exam->failed,
                 units_plural(exam->failed));
        exam->diagnosis.severity = is_outage(exam) ? HEALTH_FAILING : HEALTH_STRAINED;
        return true;
    }
    return budget_ran_out
               ? conclude(exam, HEALTH_STRAINED, "The retry budget ran out in the last minute.")
               : say_failures(exam, HEALTH_STRAINED);
}

static const char *commonest_retry(const struct tally *minute, char space[RESULT_NAME_SIZE])
{
    size_t most = 0;
    for (size_t i = 1; i < TALLY_REASONS; i++) {
        most = minute->retries[i] > minute->retries[most] ? i : most;
    }
    return outcome_name(minute->reasons[most], space);
}

/* From here on, what few requests have failed are not the matter. */
static bool judge_strain(struct exam *exam)
{
    char reason[RESULT_NAME_SIZE];
    uint64_t saved = exam->minute.requests[REQUEST_SUCCESS_AFTER_RETRY];
    exam->diagnosis.cause = (struct cause){0};
    if (exam->minute.requests[REQUEST_CANCELLED] * 2 > exam->requests) {
        return conclude(exam, HEALTH_STRAINED, "Most clients left before their response ended.");
    }
    return saved * 20 > exam->requests &&
           conclude(exam, HEALTH_STRAINED,
                    "%" PRIu64 "%% of requests needed a retry to succeed, most after %s.",
                    saved * 100 / exam->requests, commonest_retry(&exam->minute, reason));
}

/* A name often has an address that is out of reach for good, so that alone is no strain. */
static bool judge_calm(struct exam *exam)
{
    const struct series *series = exam->series;
    if (exam->requests + exam->minute.attempts == 0 &&
        series->view.active + series->view.waiting == 0) {
        return conclude(exam, HEALTH_IDLE, "No requests %s.",
                        tally_requests(&series->total) > 0 ? "in the last minute" : "yet");
    }
    for (size_t i = 0; i < series->replicas.count; i++) {
        if (!series->replicas.items[i].serving) {
            return conclude(exam, HEALTH_OK,
                            "A replica is set aside, and the others serve its share.");
        }
    }
    return conclude(exam, HEALTH_OK, "No trouble in the last minute.");
}

static bool (*const rules[])(struct exam *) = {
    judge_whole_breaker, judge_narrow_breakers, judge_outage,   judge_failure_run, judge_refusals,
    judge_silence,       judge_restraints,      judge_failures, judge_strain,      judge_calm,
};

struct diagnosis health_diagnose(const struct series *series, int64_t step, int64_t now_us)
{
    struct exam exam = {series, step, now_us,
                        .minute = recent_minute(series->recent, step, &series->total)};
    exam.requests = tally_requests(&exam.minute);
    exam.failed = tally_failed(&exam.minute);
    exam.retries = tally_retries(&exam.minute);
    exam.recovered = has_recovered(&exam);
    struct diagnosis *diagnosis = &exam.diagnosis;
    diagnosis->cause = causes_latest(&exam.minute.causes);
    if (diagnosis->cause.count == 0 && series->view.breaker != BREAKER_CLOSED) {
        diagnosis->cause = series->last_cause;
    }
    for (size_t i = 0; i < COUNT_OF(rules) && !rules[i](&exam); i++) {
    }
    if (diagnosis->health < HEALTH_OK) {
        int kept_waiting = MAX(series->overdue.count, series->refusing ? series->view.waiting : 0);
        /* A client never sees a failure that is retried, so that weighs far less. */
        diagnosis->harm = 16 * (exam.failed + (uint64_t)kept_waiting) + exam.retries;
    }
    return *diagnosis;
}

/* Harm counts by its doublings, or two upstreams in like trouble would keep changing places. */
int health_compare(const struct diagnosis *a, const struct diagnosis *b)
{
    if (a->health != b->health) {
        return (int)a->health - (int)b->health;
    }
    return ilogb((double)b->harm + 1) - ilogb((double)a->harm + 1);
}
