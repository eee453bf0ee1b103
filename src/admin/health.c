/* Judges an upstream by its breakers while any is not closed, and otherwise by its last minute. */
#include "admin/health.h"

static struct diagnosis judge_whole_breaker(enum breaker_state state, const struct tally *minute)
{
    if (state == BREAKER_OPEN) {
        return (struct diagnosis){HEALTH_FAILING, "The breaker is open: requests are refused."};
    }
    if (tally_requests(minute) == 0) {
        return (struct diagnosis){HEALTH_STRAINED,
                                  "The breaker is half-open, with no recent probe."};
    }
    return (struct diagnosis){HEALTH_FAILING, "The breaker is half-open: only probes get through."};
}

/*
 * An upstream with one route and one caller trips the same breaker whether it is dead or that route
 * is broken. What tells the two apart is whether anything else succeeds meanwhile.
 */
static struct diagnosis judge_narrow_breakers(const struct series *series, int64_t step,
                                              const struct tally *minute)
{
    uint64_t requests = tally_requests(minute);
    if (step < series->served_until_step) {
        uint64_t sent = requests - minute->requests[REQUEST_REJECTED];
        if (minute->requests[REQUEST_FAILURE] * 2 > sent) {
            return (struct diagnosis){HEALTH_FAILING, "Some routes or callers are shut out, and "
                                                      "most requests that were sent failed."};
        }
        return (struct diagnosis){HEALTH_STRAINED,
                                  "Some routes or callers are shut out. The rest are served."};
    }
    if (series->view.breaker == BREAKER_OPEN) {
        return (struct diagnosis){HEALTH_FAILING, "The breaker is open for some routes or callers, "
                                                  "and nothing else is succeeding."};
    }
    return (struct diagnosis){
        tally_failed(minute) * 10 > requests ? HEALTH_FAILING : HEALTH_STRAINED,
        "The breaker is half-open for some routes or callers: only their probes get through."};
}

/* NULL when there is none. */
static const char *strain_of(const struct series *series, const struct tally *minute)
{
    uint64_t requests = tally_requests(minute);
    if (series->limit_source == LIMIT_FOUND) {
        return "It was overloaded, so requests past the concurrency limit are refused.";
    }
    if (series->view.held > 0) {
        return "Requests are held for its rate limit.";
    }
    /* An upstream that hangs for longer than its clients wait never gets as far as failing. */
    if (minute->requests[REQUEST_CANCELLED] * 2 > requests) {
        return "Most clients left before their response ended.";
    }
    if (minute->stops[STOP_BUDGET] > 0) {
        return "The retry budget ran out in the last minute.";
    }
    if (tally_failed(minute) * 100 > requests) {
        return "Over 1% of requests failed in the last minute.";
    }
    if (minute->requests[REQUEST_SUCCESS_AFTER_RETRY] * 20 > requests) {
        return "Over 5% of requests needed a retry to succeed.";
    }
    return NULL;
}

/* A name often has an address that is out of reach for good, so this alone is no strain. */
static const char *summary_when_ok(const struct replica_views *replicas)
{
    for (size_t i = 0; i < replicas->count; i++) {
        if (!replicas->items[i].serving) {
            return "A replica is set aside, and the others serve its share.";
        }
    }
    return "No trouble in the last minute.";
}

struct diagnosis health_diagnose(const struct series *series, int64_t step)
{
    const struct protection_view *view = &series->view;
    struct tally minute = recent_minute(series->recent, step, &series->total);
    uint64_t requests = tally_requests(&minute);
    if (view->whole_breaker != BREAKER_CLOSED) {
        return judge_whole_breaker(view->whole_breaker, &minute);
    }
    if (view->breaker != BREAKER_CLOSED) {
        return judge_narrow_breakers(series, step, &minute);
    }
    if (tally_failed(&minute) * 10 > requests) {
        return (struct diagnosis){HEALTH_FAILING,
                                  "Over 10% of requests failed in the last minute."};
    }
    const char *strain = strain_of(series, &minute);
    if (strain != NULL) {
        return (struct diagnosis){HEALTH_STRAINED, strain};
    }
    if (requests + minute.attempts > 0 || view->active + view->waiting > 0) {
        return (struct diagnosis){HEALTH_OK, summary_when_ok(&series->replicas)};
    }
    return (struct diagnosis){HEALTH_IDLE, "No requests in the last minute."};
}

const char *health_name(enum health health)
{
    static const char *const names[HEALTH_COUNT] = {"failing", "strained", "ok", "idle"};
    return names[health];
}
