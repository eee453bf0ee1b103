/*
 * The JSON of /status. json_pack and the *_new functions take NULL for a value and fail in turn,
 * so a shortage of memory anywhere comes out at the top.
 */
#include "admin/report.h"

#include "admin/health.h"
#include "observe/stops.h"
#include "policy/classify.h"

#include <jansson.h>

enum {
    MAX_HISTORIES = 200
};

/* Takes over both values. Returns the array, or NULL if either of them is NULL. */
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

static json_t *p99_json(int64_t p99_us, uint64_t requests)
{
    return requests > 0 ? json_real((double)p99_us / MILLISECOND_US) : json_null();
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

static json_t *grpc_calls_json(const uint64_t *calls)
{
    json_t *counts = json_object();
    for (enum grpc_code code = GRPC_OK; calls != NULL && code < GRPC_CODE_COUNT; code++) {
        if (calls[code] > 0 &&
            json_object_set_new(counts, grpc_code_label(code), count_json(calls[code])) != 0) {
            json_decref(counts);
            return NULL;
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
    return json_pack("{so so so so so so so so so so so}",
                     "requests", count_json(tally_requests(activity)),
                     "attempts", count_json(activity->attempts),
                     "retries", count_json(tally_retries(activity)),
                     "retry_reasons", reasons_json(activity),
                     "free_retries", count_json(activity->free_retries),
                     "fallbacks", count_json(activity->fallbacks),
                     "success_after_retry", count_json(saved),
                     "failed", count_json(failed),
                     "success_rate", ratio_json(succeeded, succeeded + failed),
                     "amplification", ratio_json(activity->attempts, tally_requests(activity)),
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
        rows = append(rows,
                      json_pack("[oooooo]", count_json(point.requests), count_json(point.attempts),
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
        replicas = append(replicas, json_pack("{ss ss sb si}",
                                              "name", view->name,
                                              "state", replica_health_name(view->health),
                                              "healthy", view->serving,
                                              "active", view->load));
        // clang-format on
    }
    return replicas;
}

static json_t *upstream_json(const struct series *series, int64_t step, bool with_history)
{
    struct tally minute = recent_minute(series->recent, step, &series->total);
    struct diagnosis diagnosis = health_diagnose(series, step);
    const struct protection_view *view = &series->view;
    bool budgeted = series->budget.enabled;
    // clang-format off
    return json_pack("{ss sb ss ss ss? sI so so so so so ss si si si si so so so so so}",
                     "name", series->name,
                     "listed", series->kind == SERIES_LISTED,
                     "health", health_name(diagnosis.health),
                     "summary", diagnosis.summary,
                     "breaker", series->kind != SERIES_SHARED ? breaker_state_name(view->breaker) : NULL,
                     "breaker_wait_ms", (json_int_t)(view->breaker_wait_us / MILLISECOND_US),
                     "breakers", breakers_json(series),
                     "tokens", budgeted ? json_real(view->tokens) : json_null(),
                     "burst", budgeted ? json_integer(series->budget.burst) : json_null(),
                     "ratio", budgeted ? json_real(view->ratio) : json_null(),
                     "limit", view->limit > 0 ? json_integer(view->limit) : json_null(),
                     "limit_source", limit_source_name(series->limit_source),
                     "active", view->active,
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

/* Takes the object, and adds its members to `out` between two pieces of text. */
static bool put_json(struct evbuffer *out, const char *before, json_t *value, const char *after)
{
    size_t flags = JSON_EMBED | JSON_COMPACT | JSON_REAL_PRECISION(6);
    bool written = value != NULL && evbuffer_add(out, before, strlen(before)) == 0 &&
                   json_dump_callback(value, on_json, out, flags) == 0 &&
                   evbuffer_add(out, after, strlen(after)) == 0;
    json_decref(value);
    return written;
}

/* Each upstream is a part, and a last one closes the report. */
static bool write_part(const struct scrape *scrape, size_t part, struct evbuffer *out)
{
    if (part == scrape->count) {
        return evbuffer_add_printf(out, "]}\n") > 0;
    }
    json_t *upstream =
        upstream_json(scrape->series[part], scrape->history->step, part < MAX_HISTORIES);
    return put_json(out, part == 0 ? "{" : ",{", upstream, "}");
}

/* Series of equal health keep the order of the history. */
static void sort_by_health(struct scrape *scrape)
{
    size_t count = 0;
    for (enum health health = 0; health < HEALTH_COUNT; health++) {
        LIST_EACH (node, &scrape->history->series) {
            struct series *series = CONTAINER_OF(node, struct series, link);
            if (health_diagnose(series, scrape->history->step).health == health) {
                scrape->series[count++] = series;
            }
        }
    }
}

struct scrape *status_start(const struct history *history, bool ready, struct evbuffer *out)
{
    int64_t step_us = (history->now_us - history->start_us) % (STEP_SECONDS * SECOND_US);
    // clang-format off
    json_t *process = json_pack("{ss sI sb so s{si si sf} so}",
                                "version", PACKAGE_VERSION,
                                "time", (json_int_t)time(NULL),
                                "ready", ready,
                                "fleet", fleet_json(),
                                "history",
                                    "steps", RECENT_STEPS,
                                    "step_seconds", STEP_SECONDS,
                                    "last_step_seconds", (double)step_us / SECOND_US,
                                "stops", stops_json());
    // clang-format on
    bool written = put_json(out, "{", process, ",\"upstreams\":[");
    struct scrape *scrape = written ? scrape_new(history) : NULL;
    if (scrape != NULL) {
        sort_by_health(scrape);
        scrape->write_part = write_part;
        scrape->part_count = scrape->count + 1;
    }
    return scrape;
}
