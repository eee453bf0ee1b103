/* Every metric, with its type and help, in the Prometheus text format. */
#include "admin/exposition.h"

#include "observe/metrics.h"
#include "policy/classify.h"

#include <stdio.h>

/* The metric, and the upstream, whose samples are being written. */
struct cursor {
    struct evbuffer *out;
    bool failed;
    const char *metric;
    const struct series *series;
};

struct family {
    const char *name;
    const char *type;
    const char *help;
    void (*write)(struct cursor *cursor); /* one upstream's samples */
};

#define PUT(cursor, ...) ((cursor)->failed |= evbuffer_add_printf((cursor)->out, __VA_ARGS__) < 0)

static void put_label_value(struct cursor *cursor, const char *text)
{
    while (*text != '\0') {
        int plain = (int)strcspn(text, "\\\"\n");
        PUT(cursor, "%.*s", plain, text);
        text += plain;
        if (*text != '\0') {
            PUT(cursor, "\\%c", *text == '\n' ? 'n' : *text);
            text++;
        }
    }
}

/* `label` may be NULL. */
static void put_sample(struct cursor *cursor, const char *suffix, const char *label,
                       const char *value, double number)
{
    PUT(cursor, "%s%s{upstream=\"", cursor->metric, suffix);
    put_label_value(cursor, cursor->series->name);
    if (label != NULL) {
        PUT(cursor, "\",%s=\"", label);
        put_label_value(cursor, value);
    }
    PUT(cursor, "\"} %.15g\n", number);
}

static void put_number(struct cursor *cursor, double number)
{
    put_sample(cursor, "", NULL, NULL, number);
}

static void write_requests(struct cursor *cursor)
{
    for (enum request_outcome outcome = 0; outcome < REQUEST_OUTCOME_COUNT; outcome++) {
        put_sample(cursor, "", "outcome", request_outcome_name(outcome),
                   (double)cursor->series->total.requests[outcome]);
    }
}

static void write_grpc_calls(struct cursor *cursor)
{
    const uint64_t *calls = cursor->series->total.grpc_calls;
    for (enum grpc_code code = GRPC_OK; calls != NULL && code < GRPC_CODE_COUNT; code++) {
        put_sample(cursor, "", "status", grpc_code_label(code), (double)calls[code]);
    }
}

static void write_gave_up(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->series->total.gave_up);
}

static void write_overdue(struct cursor *cursor)
{
    put_number(cursor, cursor->series->overdue.count);
}

static void write_forced(struct cursor *cursor)
{
    enum breaker_force force = cursor->series->overrides.breaker;
    if (force != FORCE_NONE) {
        put_sample(cursor, "", "state", breaker_force_name(force), 1);
    }
}

static void write_faults(struct cursor *cursor)
{
    const struct fault_settings *faults = series_faults(cursor->series);
    if (faults != NULL) {
        put_number(cursor, faults->share);
    }
}

static void write_attempts(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->series->total.attempts);
}

static void write_retries(struct cursor *cursor)
{
    const struct tally *total = &cursor->series->total;
    for (size_t i = 0; i < TALLY_REASONS && total->reasons[i] != 0; i++) {
        char space[RESULT_NAME_SIZE];
        put_sample(cursor, "", "reason", outcome_name(total->reasons[i], space),
                   (double)total->retries[i]);
    }
    put_sample(cursor, "", "reason", "other", (double)total->retries[TALLY_REASONS]);
}

static void write_free_retries(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->series->total.free_retries);
}

static void write_fallbacks(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->series->total.fallbacks);
}

static void write_hedges(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->series->total.hedges);
}

static void write_resends(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->series->total.resends);
}

/* Zeros are written too, because rate() misses a counter's rise from not existing to one. */
static void write_stops(struct cursor *cursor)
{
    for (enum stop stop = STOP_NONE + 1; stop < STOP_COUNT; stop++) {
        put_sample(cursor, "", "reason", stop_name(stop),
                   (double)cursor->series->total.stops[stop]);
    }
}

static void write_tokens(struct cursor *cursor)
{
    if (cursor->series->budget.enabled) {
        put_number(cursor, cursor->series->view.tokens);
    }
}

static void write_burst(struct cursor *cursor)
{
    if (cursor->series->budget.enabled) {
        put_number(cursor, cursor->series->budget.burst);
    }
}

static void write_ratio(struct cursor *cursor)
{
    if (cursor->series->budget.enabled) {
        put_number(cursor, cursor->series->view.ratio);
    }
}

static void write_breaker(struct cursor *cursor)
{
    if (cursor->series->kind != SERIES_SHARED) {
        put_number(cursor, cursor->series->view.breaker);
    }
}

static void write_tripped(struct cursor *cursor)
{
    const struct series *series = cursor->series;
    for (enum scope_kind kind = 0; series->kind != SERIES_SHARED && kind < SCOPE_KINDS; kind++) {
        put_sample(cursor, "", "scope", scope_kind_name(kind), series->tripped[kind]);
    }
}

static void write_limit(struct cursor *cursor)
{
    const struct series *series = cursor->series;
    if (series->kind != SERIES_SHARED) {
        put_sample(cursor, "", "source", limit_source_name(series->limit_source),
                   series->view.limit);
    }
}

static void write_holds(struct cursor *cursor)
{
    put_number(cursor, cursor->series->view.holds);
}

static void write_held(struct cursor *cursor)
{
    put_number(cursor, cursor->series->view.held);
}

static void write_replica_health(struct cursor *cursor)
{
    const struct replica_views *replicas = &cursor->series->replicas;
    for (size_t i = 0; i < replicas->count; i++) {
        put_sample(cursor, "", "replica", replicas->items[i].name, replicas->items[i].serving);
    }
}

static void write_replica_load(struct cursor *cursor)
{
    const struct replica_views *replicas = &cursor->series->replicas;
    for (size_t i = 0; i < replicas->count; i++) {
        put_sample(cursor, "", "replica", replicas->items[i].name, replicas->items[i].load);
    }
}

static void write_active(struct cursor *cursor)
{
    put_number(cursor, cursor->series->view.active);
}

static void write_waiting(struct cursor *cursor)
{
    put_number(cursor, cursor->series->view.waiting);
}

static void write_durations(struct cursor *cursor)
{
    const struct tally *total = &cursor->series->total;
    double count = 0;
    for (size_t i = 0; i < DURATION_BUCKETS; i++) {
        char bound[32] = "+Inf";
        if (i < COUNT_OF(duration_bounds_us)) {
            snprintf(bound, sizeof(bound), "%g", (double)duration_bounds_us[i] / SECOND_US);
        }
        count += (double)total->durations[i];
        put_sample(cursor, "_bucket", "le", bound, count);
    }
    put_sample(cursor, "_sum", NULL, NULL, (double)total->duration_sum_us / SECOND_US);
    put_sample(cursor, "_count", NULL, NULL, count);
}

static const struct family upstream_families[] = {
    {"retryd_requests_total", "counter", "Requests that have ended, by outcome.", write_requests},
    {"retryd_grpc_calls_total", "counter", "gRPC calls that have ended, by status.",
     write_grpc_calls},
    {"retryd_abandoned_requests_total", "counter",
     "Cancelled requests whose client had waited in vain for an answer.", write_gave_up},
    {"retryd_attempts_total", "counter", "First attempts, retries and hedges.", write_attempts},
    {"retryd_retries_total", "counter", "Retries, by what the attempt before met.", write_retries},
    {"retryd_free_retries_total", "counter", "Retries that waited in the hold and cost no token.",
     write_free_retries},
    {"retryd_hedges_total", "counter", "Attempts started beside a slow one.", write_hedges},
    {"retryd_stale_resends_total", "counter",
     "Requests sent again because a pooled connection was stale.", write_resends},
    {"retryd_stops_total", "counter", "Requests given up on, by stop reason.", write_stops},
    {"retryd_fallbacks_total", "counter", "Requests passed on to the fallback.", write_fallbacks},
    {"retryd_budget_tokens", "gauge", "Retries that the budget would allow now.", write_tokens},
    {"retryd_budget_burst", "gauge", "Tokens in a full budget.", write_burst},
    {"retryd_budget_ratio", "gauge", "Tokens that a success earns now.", write_ratio},
    {"retryd_breaker_state", "gauge", "The worst of its breakers: 0 closed, 1 half-open, 2 open.",
     write_breaker},
    {"retryd_tripped_breakers", "gauge", "Breakers that are open or half-open, by scope.",
     write_tripped},
    {"retryd_breaker_forced", "gauge", "1 while a command holds the breaker in this state.",
     write_forced},
    {"retryd_fault_share", "gauge", "The share of attempts that meet a fault, while any do.",
     write_faults},
    {"retryd_concurrency_limit", "gauge", "Attempts allowed in flight; 0 for no limit.",
     write_limit},
    {"retryd_active_attempts", "gauge", "Attempts in flight.", write_active},
    {"retryd_waiting_requests", "gauge", "Requests queued, held, in backoff or in restart grace.",
     write_waiting},
    {"retryd_overdue_requests", "gauge", "Requests that have waited far longer than is usual.",
     write_overdue},
    {"retryd_holds", "gauge", "Callers that are held or paced on a route.", write_holds},
    {"retryd_held_requests", "gauge", "Requests that wait in a hold.", write_held},
    {"retryd_replica_healthy", "gauge", "1 while the replica is in the rotation.",
     write_replica_health},
    {"retryd_replica_active_attempts", "gauge", "Attempts in flight to the replica.",
     write_replica_load},
    {"retryd_request_duration_seconds", "histogram",
     "Time until the response head is committed, with all attempts and waits but not the body.",
     write_durations},
};

static const struct family process_families[METRIC_KEYS_RUN] = {
    [METRIC_CLIENT_CONNECTIONS] = {"retryd_client_connections", "gauge",
                                   "Open connections from clients.", NULL},
    [METRIC_UPSTREAM_CONNECTIONS] = {"retryd_upstream_connections", "gauge",
                                     "Open connections to upstreams, busy or idle.", NULL},
    [METRIC_TUNNELS] = {"retryd_tunnels", "gauge", "Open CONNECT and Upgrade tunnels.", NULL},
    [METRIC_REPLAY_MEMORY_BYTES] = {"retryd_replay_memory_bytes", "gauge",
                                    "Request bodies kept in memory for a retry.", NULL},
    [METRIC_REPLAY_DISK_BYTES] = {"retryd_replay_disk_bytes", "gauge",
                                  "Request bodies kept on disk for a retry.", NULL},
    [METRIC_CONNECTIONS_REFUSED] = {"retryd_refused_connections_total", "counter",
                                    "Client connections turned away.", NULL},
    [METRIC_REQUESTS_REFUSED] = {"retryd_refused_requests_total", "counter",
                                 "Malformed, denied or looping requests.", NULL},
    [METRIC_RELOADS] = {"retryd_reloads_total", "counter", "Reloads that took effect.", NULL},
    [METRIC_RELOAD_FAILURES] = {"retryd_reload_failures_total", "counter",
                                "Reloads that failed and changed nothing.", NULL},
    [METRIC_LOG_LINES_DROPPED] = {"retryd_log_lines_dropped_total", "counter",
                                  "Log lines that were not written.", NULL},
    [METRIC_SPANS_EXPORTED] = {"retryd_spans_exported_total", "counter",
                               "Spans that the collector took.", NULL},
    [METRIC_SPANS_DROPPED] = {"retryd_spans_dropped_total", "counter",
                              "Spans lost to a full queue, or to a collector that failed.", NULL},
    [METRIC_FLEET_CONNECTED] = {"retryd_fleet_connected", "gauge",
                                "1 while budgets are shared through Redis.", NULL},
    [METRIC_FLEET_SIZE] = {"retryd_fleet_size", "gauge",
                           "Sidecars last seen in the fleet; 0 without one.", NULL},
    [METRIC_FLEET_FALLBACKS] = {"retryd_fleet_fallbacks_total", "counter",
                                "Times this sidecar fell back to its share.", NULL},
    [METRIC_STORE_MAX_BYTES] = {"retryd_store_max_bytes", "gauge",
                                "store.max_size; 0 without a store.", NULL},
    [METRIC_STORE_BYTES] = {"retryd_store_bytes", "gauge", "The size of the store.", NULL},
    [METRIC_STORE_ERRORS] = {"retryd_store_errors_total", "counter",
                             "Reads and writes of the store that failed.", NULL},
    [METRIC_STORE_FAILING] = {"retryd_store_failing", "gauge",
                              "1 while the store's latest write has failed.", NULL},
    [METRIC_OUTBOX_PENDING] = {"retryd_outbox_pending", "gauge",
                               "Deliveries that are accepted and not finished.", NULL},
    [METRIC_OUTBOX_OLDEST] = {"retryd_outbox_oldest_age_seconds", "gauge",
                              "The age of the oldest pending delivery; 0 with none.", NULL},
    [METRIC_OUTBOX_DISABLED_ENDPOINTS] = {"retryd_outbox_disabled_endpoints", "gauge",
                                          "Endpoints that get nothing until they are enabled.",
                                          NULL},
    [METRIC_OUTBOX_ACCEPTED] = {"retryd_outbox_accepted_total", "counter",
                                "Deliveries that were stored.", NULL},
    [METRIC_OUTBOX_TRIES] = {"retryd_outbox_tries_total", "counter", "Tries at a delivery.", NULL},
    [METRIC_OUTBOX_DELIVERED] = {"retryd_outbox_delivered_total", "counter",
                                 "Deliveries that got a 2xx.", NULL},
    [METRIC_OUTBOX_FAILED] = {"retryd_outbox_failed_total", "counter",
                              "Deliveries that were turned down or given up on.", NULL},
    [METRIC_OUTBOX_REFUSED] = {"retryd_outbox_refused_total", "counter",
                               "Requests for the outbox that were not stored.", NULL},
    [METRIC_KEYS_WAITING] = {"retryd_enforced_waiting", "gauge",
                             "Repeats that wait for the first request with their key.", NULL},
};

static const struct family enforced_family = {"retryd_enforced_requests_total", "counter",
                                              "Requests with an enforced key, by result.", NULL};

static const char *const enforced_results[METRIC_COUNT - METRIC_KEYS_RUN] = {
    "run", "replayed", "mismatched", "in_doubt", "conflict", "unrecorded",
};

static const struct family build_family = {"retryd_build_info", "gauge",
                                           "Always 1; the label has the version.", NULL};

static void put_family(struct cursor *cursor, const struct family *family)
{
    cursor->metric = family->name;
    PUT(cursor, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name,
        family->type);
}

static void put_process(struct cursor *cursor)
{
    for (enum metric metric = 0; metric < COUNT_OF(process_families); metric++) {
        put_family(cursor, &process_families[metric]);
        int64_t value = metric == METRIC_OUTBOX_OLDEST ? metric_age(metric) : metric_get(metric);
        PUT(cursor, "%s %lld\n", cursor->metric, (long long)value);
    }
    put_family(cursor, &enforced_family);
    for (enum metric metric = METRIC_KEYS_RUN; metric < METRIC_COUNT; metric++) {
        PUT(cursor, "%s{result=\"%s\"} %lld\n", cursor->metric,
            enforced_results[metric - METRIC_KEYS_RUN], (long long)metric_get(metric));
    }
    put_family(cursor, &build_family);
    PUT(cursor, "%s{version=\"%s\"} 1\n", cursor->metric, PACKAGE_VERSION);
}

/* Each family has a part for its heading, then one for each series. The process has the last. */
static bool write_part(const struct scrape *scrape, size_t part, struct evbuffer *out)
{
    struct cursor cursor = {.out = out};
    size_t family = part / (scrape->count + 1);
    size_t row = part % (scrape->count + 1);
    if (family == COUNT_OF(upstream_families)) {
        put_process(&cursor);
    } else if (row == 0) {
        put_family(&cursor, &upstream_families[family]);
    } else {
        cursor.metric = upstream_families[family].name;
        cursor.series = scrape->series[row - 1];
        upstream_families[family].write(&cursor);
    }
    return !cursor.failed;
}

struct scrape *exposition_start(const struct history *history)
{
    struct scrape *scrape = scrape_new(history);
    if (scrape != NULL) {
        scrape->write_part = write_part;
        scrape->part_count = COUNT_OF(upstream_families) * (scrape->count + 1) + 1;
    }
    return scrape;
}
