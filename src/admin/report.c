/*
 * The JSON of /status. json_pack and the *_new functions take NULL for a value and fail in turn,
 * so a shortage of memory anywhere comes out at the top.
 */
#include "admin/report.h"

#include "observe/stops.h"
#include "policy/classify.h"

#include <jansson.h>

enum {
    RECENT_STEPS = 60 / LEDGER_STEP_SECONDS + 1, /* a whole minute, and the step in progress */
    MAX_HISTORIES = 200,
};

/* In the order of the report. */
enum health {
    HEALTH_FAILING,
    HEALTH_STRAINED,
    HEALTH_OK,
    HEALTH_IDLE,
    HEALTH_COUNT,
};

static const char *const health_names[HEALTH_COUNT] = {"failing", "strained", "ok", "idle"};

struct verdict {
    enum health health;
    const char *summary;
};

static uint64_t count_failed(const struct tally *activity)
{
    return activity->requests[REQUEST_FAILURE] + activity->requests[REQUEST_REJECTED];
}

static struct verdict judge(const struct account *account, const struct tally *recent)
{
    uint64_t requests = tally_requests(recent);
    uint64_t failed = count_failed(recent);
    if (account->view.breaker == BREAKER_OPEN) {
        return (struct verdict){HEALTH_FAILING, "The breaker is open: requests are refused."};
    }
    if (account->view.breaker == BREAKER_HALF_OPEN && requests == 0) {
        return (struct verdict){HEALTH_STRAINED, "The breaker is half-open, with no recent probe."};
    }
    if (account->view.breaker == BREAKER_HALF_OPEN) {
        return (struct verdict){HEALTH_FAILING,
                                "The breaker is half-open: only probes get through."};
    }
    if (failed * 10 > requests) {
        return (struct verdict){HEALTH_FAILING, "Over 10% of requests failed in the last minute."};
    }
    /* An upstream that hangs for longer than its clients wait never gets as far as failing. */
    if (recent->requests[REQUEST_CANCELLED] * 2 > requests) {
        return (struct verdict){HEALTH_STRAINED, "Most clients left before their response ended."};
    }
    if (recent->stops[STOP_BUDGET] > 0) {
        return (struct verdict){HEALTH_STRAINED, "The retry budget ran out in the last minute."};
    }
    if (failed * 100 > requests) {
        return (struct verdict){HEALTH_STRAINED, "Over 1% of requests failed in the last minute."};
    }
    if (recent->requests[REQUEST_SUCCESS_AFTER_RETRY] * 20 > requests) {
        return (struct verdict){HEALTH_STRAINED, "Over 5% of requests needed a retry to succeed."};
    }
    if (requests + recent->attempts > 0 || account->view.active + account->view.waiting > 0) {
        return (struct verdict){HEALTH_OK, "No trouble in the last minute."};
    }
    return (struct verdict){HEALTH_IDLE, "No requests in the last minute."};
}

/* Takes both, and returns the array, or NULL if either is. */
static json_t *append(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) != 0) {
        json_decref(array);
        return NULL;
    }
    return array;
}

static json_t *count_json(uint64_t count)
{
    return json_integer((json_int_t)count);
}

static json_t *ratio_json(uint64_t part, uint64_t whole)
{
    return whole > 0 ? json_real((double)part / (double)whole) : json_null();
}

static json_t *p99_json(const struct tally *activity)
{
    int64_t p99_us = duration_quantile_us(activity->durations, 0.99);
    return tally_requests(activity) > 0 ? json_real((double)p99_us / MILLISECOND_US) : json_null();
}

static json_t *reasons_json(const struct tally *activity)
{
    json_t *reasons = json_object();
    for (size_t i = 0; i < COUNT_OF(activity->retries); i++) {
        char space[RESULT_NAME_SIZE];
        const char *name = i < TALLY_REASONS ? outcome_name(activity->reasons[i], space) : "other";
        if (activity->retries[i] > 0 &&
            json_object_set_new(reasons, name, count_json(activity->retries[i])) != 0) {
            json_decref(reasons);
            return NULL;
        }
    }
    return reasons;
}

static json_t *activity_json(const struct tally *activity)
{
    uint64_t saved = activity->requests[REQUEST_SUCCESS_AFTER_RETRY];
    uint64_t succeeded = activity->requests[REQUEST_SUCCESS] + saved;
    uint64_t failed = count_failed(activity);
    // clang-format off
    return json_pack("{so so so so so so so so so}",
                     "requests", count_json(tally_requests(activity)),
                     "attempts", count_json(activity->attempts),
                     "retries", count_json(tally_retries(activity)),
                     "retry_reasons", reasons_json(activity),
                     "success_after_retry", count_json(saved),
                     "failed", count_json(failed),
                     "success_rate", ratio_json(succeeded, succeeded + failed),
                     "amplification", ratio_json(activity->attempts, tally_requests(activity)),
                     "p99_ms", p99_json(activity));
    // clang-format on
}

/* Rows and not objects, because there are thousands. */
static json_t *history_json(const struct ledger *ledger, const struct account *account)
{
    json_t *rows = json_array();
    for (int age = (int)time_min(ledger->step, LEDGER_STEPS - 1); age >= 0; age--) {
        struct tally step = ledger_activity(ledger, account, age, 1);
        rows = append(rows, json_pack("[oooooo]", count_json(tally_requests(&step)),
                                      count_json(step.attempts), count_json(tally_retries(&step)),
                                      count_json(step.requests[REQUEST_SUCCESS_AFTER_RETRY]),
                                      count_json(count_failed(&step)), p99_json(&step)));
    }
    return rows;
}

static json_t *upstream_json(const struct ledger *ledger, const struct account *account,
                             const struct tally *recent, bool with_history)
{
    struct verdict verdict = judge(account, recent);
    const struct protection_view *view = &account->view;
    bool budgeted = account->budget.enabled;
    with_history =
        with_history && account->steps != NULL && ledger->step - account->busy_step < LEDGER_STEPS;
    // clang-format off
    return json_pack("{ss sb ss ss ss? sI so so si si so so so}",
                     "name", account->name,
                     "listed", account->kind == ACCOUNT_LISTED,
                     "health", health_names[verdict.health],
                     "summary", verdict.summary,
                     "breaker", account->kind != ACCOUNT_SHARED ? breaker_state_name(view->breaker) : NULL,
                     "breaker_wait_ms", (json_int_t)(view->breaker_wait_us / MILLISECOND_US),
                     "tokens", budgeted ? json_real(view->tokens) : json_null(),
                     "burst", budgeted ? json_integer(account->budget.burst) : json_null(),
                     "active", view->active,
                     "waiting", view->waiting,
                     "total", activity_json(&account->total),
                     "last_minute", activity_json(recent),
                     "history", with_history ? history_json(ledger, account) : json_array());
    // clang-format on
}

static json_t *upstreams_json(const struct ledger *ledger)
{
    json_t *upstreams = json_array();
    for (enum health health = 0; health < HEALTH_COUNT; health++) {
        LIST_EACH (node, &ledger->accounts) {
            const struct account *account = CONTAINER_OF(node, struct account, link);
            struct tally recent = ledger_activity(ledger, account, 0, RECENT_STEPS);
            if (judge(account, &recent).health == health) {
                bool with_history = json_array_size(upstreams) < MAX_HISTORIES;
                upstreams =
                    append(upstreams, upstream_json(ledger, account, &recent, with_history));
            }
        }
    }
    return upstreams;
}

static json_t *stop_json(const struct stop_entry *entry)
{
    // clang-format off
    return json_pack("{ss ss ss si so sI sI}",
                     "upstream", entry->upstream,
                     "reason", stop_name(entry->stop),
                     "advice", stop_advice(entry->stop),
                     "status", entry->status,
                     "count", count_json(entry->count),
                     "first", (json_int_t)entry->first,
                     "last", (json_int_t)entry->last);
    // clang-format on
}

static json_t *stops_json(void)
{
    struct stop_entry entries[STOPS_KEPT];
    size_t count = stops_read(entries);
    json_t *stops = json_array();
    for (size_t i = 0; i < count; i++) {
        stops = append(stops, stop_json(&entries[i]));
    }
    return stops;
}

static json_t *fleet_json(void)
{
    json_int_t size = metric_get(METRIC_FLEET_SIZE);
    if (size == 0) {
        return json_null();
    }
    return json_pack("{sb sI}", "connected", metric_get(METRIC_FLEET_CONNECTED) != 0, "size", size);
}

static int on_json(const char *bytes, size_t length, void *out)
{
    return evbuffer_add(out, bytes, length);
}

bool report_write(const struct ledger *ledger, bool ready, struct evbuffer *out)
{
    int64_t step_us = (ledger->now_us - ledger->start_us) % (LEDGER_STEP_SECONDS * SECOND_US);
    // clang-format off
    json_t *report = json_pack("{ss sI sb so s{si si sf} so so}",
                               "version", PACKAGE_VERSION,
                               "time", (json_int_t)time(NULL),
                               "ready", ready,
                               "fleet", fleet_json(),
                               "history",
                                   "steps", LEDGER_STEPS,
                                   "step_seconds", LEDGER_STEP_SECONDS,
                                   "last_step_seconds", (double)step_us / SECOND_US,
                               "upstreams", upstreams_json(ledger),
                               "stops", stops_json());
    // clang-format on
    bool written =
        report != NULL &&
        json_dump_callback(report, on_json, out, JSON_COMPACT | JSON_REAL_PRECISION(6)) == 0 &&
        evbuffer_add(out, "\n", 1) == 0;
    json_decref(report);
    return written;
}
