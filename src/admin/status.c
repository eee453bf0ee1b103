/* The JSON of /status. */
#include "admin/status.h"

#include "admin/health.h"
#include "admin/json.h"
#include "admin/overview.h"
#include "observe/events.h"
#include "observe/metrics.h"

#include <unistd.h>

enum {
    MAX_HISTORIES = 200
};

static json_t *ratio_json(uint64_t part, uint64_t whole)
{
    return whole > 0 ? json_real((double)part / (double)whole) : json_null();
}

static json_t *p99_json(int64_t p99_us, uint64_t requests)
{
    return requests > 0 ? json_real((double)p99_us / MILLISECOND_US) : json_null();
}

static json_t *milliseconds_json(int64_t duration_us)
{
    return duration_us > 0 ? json_integer(duration_us / MILLISECOND_US) : json_null();
}

static json_t *reasons_json(const struct tally *activity)
{
    json_t *reasons = json_object();
    for (size_t i = 0; i < COUNT_OF(activity->retries); i++) {
        char space[RESULT_NAME_SIZE];
        const char *name = i < TALLY_REASONS ? outcome_name(activity->reasons[i], space) : "other";
        if (activity->retries[i] > 0) {
            reasons = set_json(reasons, name, count_json(activity->retries[i]));
        }
    }
    return reasons;
}

static json_t *grpc_calls_json(const uint64_t *calls)
{
    json_t *counts = json_object();
    for (enum grpc_code code = GRPC_OK; calls != NULL && code < GRPC_CODE_COUNT; code++) {
        if (calls[code] > 0) {
            counts = set_json(counts, grpc_code_label(code), count_json(calls[code]));
        }
    }
    return counts;
}

static json_t *activity_json(const struct tally *activity)
{
    uint64_t saved = activity->requests[REQUEST_SUCCESS_AFTER_RETRY];
    uint64_t succeeded = activity->requests[REQUEST_SUCCESS] + saved;
    uint64_t failed = tally_failed(activity);
    int64_t p99_us = tally_p99_us(activity);
    // clang-format off
    return json_pack("{so so so so so so so so so so so so so so}",
                     "requests", count_json(tally_requests(activity)),
                     "attempts", count_json(activity->attempts),
                     "retries", count_json(tally_retries(activity)),
                     "retry_reasons", reasons_json(activity),
                     "free_retries", count_json(activity->free_retries),
                     "hedges", count_json(activity->hedges),
                     "fallbacks", count_json(activity->fallbacks),
                     "success_after_retry", count_json(saved),
                     "failed", count_json(failed),
                     "abandoned", count_json(activity->gave_up),
                     "causes", causes_json(activity->causes),
                     "success_rate", ratio_json(succeeded, succeeded + failed),
                     "amplification", ratio_json(activity->ended_attempts, tally_requests(activity)),
                     "p99_ms", p99_json(p99_us, tally_requests(activity)));
    // clang-format on
}

/* The points are arrays and not objects, to keep thousands of them short. */
static json_t *history_json(const struct recent *recent, int64_t last_step)
{
    json_t *rows = json_array();
    int64_t first_step = time_max(0, last_step - (RECENT_STEPS - 1));
    for (int64_t step = first_step; recent != NULL && step <= last_step; step++) {
        struct point point = recent_point(recent, step);
        rows = append_json(
            rows, json_pack("[oooooo]", count_json(point.requests), count_json(point.attempts),
                            count_json(point.retries), count_json(point.success_after_retry),
                            count_json(point.failed), p99_json(point.p99_us, point.requests)));
    }
    return rows;
}

static json_t *breakers_json(const struct series *series)
{
    if (series->kind == SERIES_SHARED) {
        return json_null();
    }
    // clang-format off
    return json_pack("{ss si si si}",
                     "upstream", breaker_state_name(series->view.whole_breaker),
                     "routes", series->tripped[SCOPE_ROUTE],
                     "callers", series->tripped[SCOPE_CALLER],
                     "flows", series->tripped[SCOPE_FLOW]);
    // clang-format on
}

static json_t *replicas_json(const struct replica_views *views)
{
    json_t *replicas = json_array();
    for (size_t i = 0; i < views->count; i++) {
        const struct replica_view *view = &views->items[i];
        // clang-format off
        replicas = append_json(replicas, json_pack("{ss ss sb si}",
                                              "name", view->name,
                                              "state", replica_health_name(view->health),
                                              "healthy", view->serving,
                                              "active", view->load));
        // clang-format on
    }
    return replicas;
}

static json_t *forced_json(const struct overrides *overrides, int64_t now_us)
{
    if (overrides->breaker == FORCE_NONE) {
        return json_null();
    }
    return json_pack("{ss so}", "state", breaker_force_name(overrides->breaker), "until",
                     time_json(overrides->breaker_until_us, now_us));
}

static json_t *faults_json(const struct series *series, int64_t now_us)
{
    const struct fault_settings *faults = series_faults(series);
    int64_t until_us = series->overrides.faults_until_us;
    if (faults == NULL) {
        return json_null();
    }
    // clang-format off
    return json_pack("{sf so so sb so}",
                     "share", faults->share,
                     "status", faults->status != 0 ? json_integer(faults->status) : json_null(),
                     "delay_ms", milliseconds_json(faults->delay_us),
                     "reset", faults->reset,
                     "until", until_us != 0 ? time_json(until_us, now_us) : json_null());
    // clang-format on
}

static json_t *upstream_json(const struct series *series, const struct history *history,
                             bool with_history)
{
    int64_t step = history->step;
    struct tally minute = recent_minute(series->recent, step, &series->total);
    const struct diagnosis *diagnosis = &series->diagnosis;
    const struct protection_view *view = &series->view;
    bool budgeted = series->budget.enabled;
    // clang-format off
    return json_pack("{ss sb ss ss so ss? sI so so so so so so so so ss so si si si si si so so so so so}",
                     "name", series->name,
                     "listed", series->kind == SERIES_LISTED,
                     "health", health_name(diagnosis->health),
                     "summary", diagnosis->summary,
                     "cause", cause_json(&diagnosis->cause),
                     "breaker", series->kind != SERIES_SHARED ? breaker_state_name(view->breaker) : NULL,
                     "breaker_wait_ms", (json_int_t)(view->breaker_wait_us / MILLISECOND_US),
                     "breaker_pause_ms", milliseconds_json(series->breaker_pause_us),
                     "forced", forced_json(&series->overrides, history->now_us),
                     "faults", faults_json(series, history->now_us),
                     "breakers", breakers_json(series),
                     "tokens", budgeted ? json_real(view->tokens) : json_null(),
                     "burst", budgeted ? json_integer(series->budget.burst) : json_null(),
                     "ratio", budgeted ? json_real(view->ratio) : json_null(),
                     "limit", view->limit > 0 ? json_integer(view->limit) : json_null(),
                     "limit_source", limit_source_name(series->limit_source),
                     "hedge_after_ms", milliseconds_json(series->total.hedge_after_us),
                     "active", view->active,
                     "overdue", series->overdue.count,
                     "waiting", view->waiting,
                     "holds", view->holds,
                     "held", view->held,
                     "replicas", replicas_json(&series->replicas),
                     "grpc_calls", grpc_calls_json(series->total.grpc_calls),
                     "total", activity_json(&series->total),
                     "last_minute", activity_json(&minute),
                     "history", history_json(with_history ? series->recent : NULL, step));
    // clang-format on
}

static json_t *stop_json(const struct stop_entry *entry)
{
    // clang-format off
    return json_pack("{ss ss ss si ss* so sI sI}",
                     "upstream", entry->upstream,
                     "reason", stop_name(entry->stop),
                     "advice", stop_advice(entry->stop),
                     "status", entry->status,
                     "grpc", entry->grpc != GRPC_NO_CODE ? grpc_code_label(entry->grpc) : NULL,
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
        stops = append_json(stops, stop_json(&entries[i]));
    }
    return stops;
}

static json_t *incidents_json(const struct history *history)
{
    json_t *list = json_array();
    for (size_t i = 0; i < history->incidents.count; i++) {
        const struct incident *incident = &history->incidents.items[i];
        // clang-format off
        list = append_json(list, json_pack("{ss ss sb so so so si so}",
                           "upstream", incident->upstream,
                           "health", health_name(incident->severity),
                           "ongoing", incident->ongoing,
                           "first", time_json(incident->trouble.first_us, history->now_us),
                           "last", time_json(incident->trouble.last_us, history->now_us),
                           "failed", count_json(incident->trouble.failed),
                           "overdue", incident->overdue,
                           "causes", causes_json(incident->trouble.causes)));
        // clang-format on
    }
    return list;
}

static json_t *events_json(void)
{
    struct process_event events[EVENTS_KEPT];
    size_t count = events_read(events);
    json_t *list = json_array();
    for (const struct process_event *event = events; event < events + count; event++) {
        // clang-format off
        list = append_json(list, json_pack("{ss so ss so sI sI}",
                           "kind", event_kind_name(event->kind),
                           "status", event->status != 0 ? json_integer(event->status) : json_null(),
                           "text", event->text,
                           "count", count_json(event->count),
                           "first", (json_int_t)event->first,
                           "last", (json_int_t)event->last));
        // clang-format on
    }
    return list;
}

static json_t *metric_json(enum metric metric)
{
    return json_integer(metric_get(metric));
}

static json_t *store_json(void)
{
    if (metric_get(METRIC_STORE_MAX_BYTES) == 0) {
        return json_null();
    }
    // clang-format off
    return json_pack("{so so so sb}",
                     "bytes", metric_json(METRIC_STORE_BYTES),
                     "max_bytes", metric_json(METRIC_STORE_MAX_BYTES),
                     "errors", metric_json(METRIC_STORE_ERRORS),
                     "failing", metric_get(METRIC_STORE_FAILING) != 0);
    // clang-format on
}

static json_t *outbox_json(void)
{
    if (metric_get(METRIC_STORE_MAX_BYTES) == 0) {
        return json_null();
    }
    // clang-format off
    return json_pack("{so sI so so so so}",
                     "pending", metric_json(METRIC_OUTBOX_PENDING),
                     "oldest_age_seconds", (json_int_t)metric_age(METRIC_OUTBOX_OLDEST),
                     "disabled_endpoints", metric_json(METRIC_OUTBOX_DISABLED_ENDPOINTS),
                     "accepted", metric_json(METRIC_OUTBOX_ACCEPTED),
                     "delivered", metric_json(METRIC_OUTBOX_DELIVERED),
                     "failed", metric_json(METRIC_OUTBOX_FAILED));
    // clang-format on
}

static json_t *fleet_json(void)
{
    json_int_t size = metric_get(METRIC_FLEET_SIZE);
    if (size == 0) {
        return json_null();
    }
    return json_pack("{sb sI}", "connected", metric_get(METRIC_FLEET_CONNECTED) != 0, "size", size);
}

struct dump {
    struct evbuffer *out;
    bool failed;
};

/* jansson goes on after a failure to write a member's name, so every later write fails too. */
static int on_json(const char *bytes, size_t length, void *context)
{
    struct dump *dump = context;
    dump->failed = dump->failed || evbuffer_add(dump->out, bytes, length) != 0;
    return dump->failed ? -1 : 0;
}

/* Takes the object, and adds its members to `out` between two pieces of text. */
static bool put_json(struct evbuffer *out, const char *before, json_t *value, const char *after)
{
    size_t flags = JSON_EMBED | JSON_COMPACT | JSON_REAL_PRECISION(6);
    bool written = value != NULL && evbuffer_add(out, before, strlen(before)) == 0 &&
                   json_dump_callback(value, on_json, &(struct dump){.out = out}, flags) == 0 &&
                   evbuffer_add(out, after, strlen(after)) == 0;
    json_decref(value);
    return written;
}

/* Each upstream is a part, and a last one closes the object. */
static bool write_part(const struct scrape *scrape, size_t part, struct evbuffer *out)
{
    if (part == scrape->count) {
        return evbuffer_add_printf(out, "]}\n") > 0;
    }
    json_t *upstream = upstream_json(scrape->series[part], scrape->history, part < MAX_HISTORIES);
    return put_json(out, part == 0 ? "{" : ",{", upstream, "}");
}

static int compare_series(const void *left, const void *right)
{
    const struct series *a = *(struct series *const *)left;
    const struct series *b = *(struct series *const *)right;
    int order = health_compare(&a->diagnosis, &b->diagnosis);
    return order != 0 ? order : strverscmp(a->name, b->name);
}

static json_t *process_json(const struct scrape *scrape, bool ready, json_t *listeners)
{
    const struct history *history = scrape->history;
    int64_t step_us = (history->now_us - history->start_us) % (STEP_SECONDS * SECOND_US);
    json_t *notices = notices_json(scrape, ready);
    json_t *headline = headline_json(scrape, notices);
    // clang-format off
    return json_pack("{ss si sI sb so so so so so so s{si si sf} so so so}",
                     "version", PACKAGE_VERSION,
                     "pid", (int)getpid(),
                     "time", (json_int_t)time(NULL),
                     "ready", ready,
                     "headline", headline,
                     "notices", notices,
                     "listeners", listeners != NULL ? json_incref(listeners) : json_array(),
                     "fleet", fleet_json(),
                     "store", store_json(),
                     "outbox", outbox_json(),
                     "history",
                         "steps", RECENT_STEPS,
                         "step_seconds", STEP_SECONDS,
                         "last_step_seconds", (double)step_us / SECOND_US,
                     "incidents", incidents_json(history),
                     "events", events_json(),
                     "stops", stops_json());
    // clang-format on
}

struct scrape *status_start(const struct history *history, bool ready, json_t *listeners,
                            struct evbuffer *out)
{
    struct scrape *scrape = scrape_new(history);
    if (scrape == NULL) {
        return NULL;
    }
    qsort(scrape->series, scrape->count, sizeof(struct series *), compare_series);
    scrape->write_part = write_part;
    scrape->part_count = scrape->count + 1;
    if (!put_json(out, "{", process_json(scrape, ready, listeners), ",\"upstreams\":[")) {
        scrape_free(scrape);
        return NULL;
    }
    return scrape;
}
