/* Every metric, with its type and help, in the Prometheus text format. */
#include "admin/exposition.h"

#include "policy/classify.h"

#include <stdio.h>

/* The metric, and the upstream, whose samples are being written. */
struct cursor {
    struct evbuffer *out;
    bool failed;
    const char *metric;
    const struct account *account;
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

/* `label` may be NULL. Its `value` is one of ours, and needs no escaping. */
static void put_sample(struct cursor *cursor, const char *suffix, const char *label,
                       const char *value, double number)
{
    PUT(cursor, "%s%s{upstream=\"", cursor->metric, suffix);
    put_label_value(cursor, cursor->account->name);
    if (label != NULL) {
        PUT(cursor, "\",%s=\"%s", label, value);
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
                   (double)cursor->account->total.requests[outcome]);
    }
}

static void write_attempts(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->account->total.attempts);
}

static void write_retries(struct cursor *cursor)
{
    const struct tally *total = &cursor->account->total;
    for (size_t i = 0; i < TALLY_REASONS && total->reasons[i] != 0; i++) {
        char space[RESULT_NAME_SIZE];
        put_sample(cursor, "", "reason", outcome_name(total->reasons[i], space),
                   (double)total->retries[i]);
    }
    put_sample(cursor, "", "reason", "other", (double)total->retries[TALLY_REASONS]);
}

static void write_hedges(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->account->total.hedges);
}

static void write_resends(struct cursor *cursor)
{
    put_number(cursor, (double)cursor->account->total.resends);
}

/* Zeros too: rate() misses the first rise of a series that did not exist before it. */
static void write_stops(struct cursor *cursor)
{
    for (enum stop stop = STOP_NONE + 1; stop < STOP_COUNT; stop++) {
        put_sample(cursor, "", "reason", stop_name(stop),
                   (double)cursor->account->total.stops[stop]);
    }
}

static void write_tokens(struct cursor *cursor)
{
    if (cursor->account->budget.enabled) {
        put_number(cursor, cursor->account->view.tokens);
    }
}

static void write_burst(struct cursor *cursor)
{
    if (cursor->account->budget.enabled) {
        put_number(cursor, cursor->account->budget.burst);
    }
}

static void write_breaker(struct cursor *cursor)
{
    if (cursor->account->kind != ACCOUNT_SHARED) {
        put_number(cursor, cursor->account->view.breaker);
    }
}

static void write_active(struct cursor *cursor)
{
    put_number(cursor, cursor->account->view.active);
}

static void write_waiting(struct cursor *cursor)
{
    put_number(cursor, cursor->account->view.waiting);
}

static void write_durations(struct cursor *cursor)
{
    const struct tally *total = &cursor->account->total;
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
    {"retryd_attempts_total", "counter", "First attempts, retries and hedges.", write_attempts},
    {"retryd_retries_total", "counter", "Retries, by what the attempt before met.", write_retries},
    {"retryd_hedges_total", "counter", "Attempts started beside a slow one.", write_hedges},
    {"retryd_stale_resends_total", "counter",
     "Requests sent again because a pooled connection was stale.", write_resends},
    {"retryd_stops_total", "counter", "Requests given up on, by stop reason.", write_stops},
    {"retryd_budget_tokens", "gauge", "Retries that the budget would allow now.", write_tokens},
    {"retryd_budget_burst", "gauge", "Tokens in a full budget.", write_burst},
    {"retryd_breaker_state", "gauge", "0 closed, 1 half-open, 2 open.", write_breaker},
    {"retryd_active_attempts", "gauge", "Attempts in flight.", write_active},
    {"retryd_waiting_requests", "gauge", "Requests queued, in backoff or in restart grace.",
     write_waiting},
    {"retryd_request_duration_seconds", "histogram",
     "Time until the response head is committed, with all attempts and waits but not the body.",
     write_durations},
};

static const struct family process_families[METRIC_COUNT] = {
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
    [METRIC_FLEET_CONNECTED] = {"retryd_fleet_connected", "gauge",
                                "1 while budgets are shared through Redis.", NULL},
    [METRIC_FLEET_SIZE] = {"retryd_fleet_size", "gauge",
                           "Sidecars last seen in the fleet; 0 without one.", NULL},
    [METRIC_FLEET_FALLBACKS] = {"retryd_fleet_fallbacks_total", "counter",
                                "Times this sidecar fell back to its share.", NULL},
};

static const struct family build_family = {"retryd_build_info", "gauge",
                                           "Always 1; the label has the version.", NULL};

static void put_family(struct cursor *cursor, const struct family *family)
{
    cursor->metric = family->name;
    PUT(cursor, "# HELP %s %s\n# TYPE %s %s\n", family->name, family->help, family->name,
        family->type);
}

bool exposition_write(const struct ledger *ledger, struct evbuffer *out)
{
    struct cursor cursor = {.out = out};
    for (size_t i = 0; i < COUNT_OF(upstream_families); i++) {
        put_family(&cursor, &upstream_families[i]);
        LIST_EACH (node, &ledger->accounts) {
            cursor.account = CONTAINER_OF(node, struct account, link);
            upstream_families[i].write(&cursor);
        }
    }
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        put_family(&cursor, &process_families[metric]);
        PUT(&cursor, "%s %lld\n", cursor.metric, (long long)metric_get(metric));
    }
    put_family(&cursor, &build_family);
    PUT(&cursor, "%s{version=\"%s\"} 1\n", cursor.metric, PACKAGE_VERSION);
    return !cursor.failed;
}
