/* A table of the upstreams, and below it what is wrong and what has been. */
#include "cli/status_text.h"

#include "observe/escape.h"

#include <stdio.h>
#include <time.h>

enum {
    CELL_SIZE = 1024,
    MAX_EXPLAINED = 5, /* upstreams in trouble, or incidents; the worst first */
};

struct cell {
    char text[CELL_SIZE];
};

/* Escaped, since whatever answered could otherwise drive the terminal. */
static struct cell escaped_cell(const char *text)
{
    struct cell cell;
    escape_bytes(str_from(text), cell.text, sizeof(cell.text));
    return cell;
}

static struct cell text_cell(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return escaped_cell(text != NULL ? text : "-");
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static struct cell number_cell(const json_t *object, const char *key, double scale, int decimals,
                               const char *unit)
{
    struct cell cell = {"-"};
    if (json_is_number(json_object_get(object, key))) {
        snprintf(cell.text, sizeof(cell.text), "%.*f%s", decimals, number_at(object, key) * scale,
                 unit);
    }
    return cell;
}

static struct cell limit_cell(const json_t *upstream)
{
    struct cell cell = text_cell(upstream, "limit_source");
    if (json_is_number(json_object_get(upstream, "limit"))) {
        return number_cell(upstream, "limit", 1, 0,
                           strcmp(cell.text, "found") == 0 ? "(found)" : "");
    }
    return cell;
}

static size_t count_healthy(const json_t *replicas)
{
    size_t healthy = 0;
    for (size_t i = 0; i < json_array_size(replicas); i++) {
        healthy += json_is_true(json_object_get(json_array_get(replicas, i), "healthy"));
    }
    return healthy;
}

static struct cell replicas_cell(const json_t *upstream)
{
    const json_t *replicas = json_object_get(upstream, "replicas");
    struct cell cell = {"-"};
    if (json_array_size(replicas) > 0) {
        snprintf(cell.text, sizeof(cell.text), "%zu/%zu", count_healthy(replicas),
                 json_array_size(replicas));
    }
    return cell;
}

static int name_width(const json_t *upstreams)
{
    size_t width = strlen("UPSTREAM");
    for (size_t i = 0; i < json_array_size(upstreams); i++) {
        size_t length = strlen(text_cell(json_array_get(upstreams, i), "name").text);
        width = length > width ? length : width;
    }
    return (int)width;
}

static void print_upstreams(const json_t *upstreams)
{
#define UPSTREAM_ROW "%-*s  %-10s  %-9s  %6s  %8s  %7s  %7s  %13s  %8s  %5s  %11s  %5s  %8s\n"
    int width = name_width(upstreams);
    printf(UPSTREAM_ROW, width, "UPSTREAM", "HEALTH", "BREAKER", "TOKENS", "REQUESTS", "RETRIES",
           "SUCCESS", "AMPLIFICATION", "P99", "RATIO", "LIMIT", "HELD", "REPLICAS");
    for (size_t i = 0; i < json_array_size(upstreams); i++) {
        const json_t *upstream = json_array_get(upstreams, i);
        const json_t *recent = json_object_get(upstream, "last_minute");
        printf(UPSTREAM_ROW, width, text_cell(upstream, "name").text,
               text_cell(upstream, "health").text, text_cell(upstream, "breaker").text,
               number_cell(upstream, "tokens", 1, 1, "").text,
               number_cell(recent, "requests", 1, 0, "").text,
               number_cell(recent, "retries", 1, 0, "").text,
               number_cell(recent, "success_rate", 100, 1, "%").text,
               number_cell(recent, "amplification", 1, 2, "x").text,
               number_cell(recent, "p99_ms", 1, 0, "ms").text,
               number_cell(upstream, "ratio", 1, 2, "").text, limit_cell(upstream).text,
               number_cell(upstream, "held", 1, 0, "").text, replicas_cell(upstream).text);
    }
    puts(json_array_size(upstreams) > 0 ? "Traffic figures cover the last minute."
                                        : "No upstream is listed, and none has had a request.");
}

static bool is_in_trouble(const json_t *upstream)
{
    const json_t *replicas = json_object_get(upstream, "replicas");
    struct cell health = text_cell(upstream, "health");
    return (strcmp(health.text, "ok") != 0 && strcmp(health.text, "idle") != 0) ||
           count_healthy(replicas) < json_array_size(replicas);
}

static void print_mechanisms(const json_t *upstream)
{
    const json_t *breakers = json_object_get(upstream, "breakers");
    double routes = number_at(breakers, "routes");
    double callers = number_at(breakers, "callers");
    double flows = number_at(breakers, "flows");
    if (routes + callers + flows > 0) {
        printf("  shut out: routes %.0f, callers %.0f, caller-route pairs %.0f\n", routes, callers,
               flows);
    }
    if (number_at(upstream, "holds") > 0) {
        printf("  holds %.0f, held requests %.0f\n", number_at(upstream, "holds"),
               number_at(upstream, "held"));
    }
    const json_t *replicas = json_object_get(upstream, "replicas");
    for (size_t i = 0; json_array_size(replicas) > 1 && i < json_array_size(replicas); i++) {
        const json_t *replica = json_array_get(replicas, i);
        printf("  replica %s: %s, %.0f in flight\n", text_cell(replica, "name").text,
               text_cell(replica, "state").text, number_at(replica, "active"));
    }
}

static void print_trouble(const json_t *upstream)
{
    printf("\n%s is %s. %s\n", text_cell(upstream, "name").text, text_cell(upstream, "health").text,
           text_cell(upstream, "summary").text);
    if (json_is_object(json_object_get(upstream, "cause"))) {
        printf("  cause: %s\n", text_cell(json_object_get(upstream, "cause"), "text").text);
    }
    print_mechanisms(upstream);
    json_t *reasons = json_object_get(json_object_get(upstream, "last_minute"), "retry_reasons");
    for (void *at = json_object_iter(reasons); at; at = json_object_iter_next(reasons, at)) {
        printf("  retried after %s x%.0f\n", escaped_cell(json_object_iter_key(at)).text,
               json_number_value(json_object_iter_value(at)));
    }
}

static void print_stops(const json_t *stops, double now)
{
    if (json_array_size(stops) > 0) {
        puts("\nLatest stops:");
    }
    for (size_t i = 0; i < json_array_size(stops); i++) {
        const json_t *stop = json_array_get(stops, i);
        const json_t *next = json_array_get(stops, i + 1);
        printf("  %s: %s x%.0f, last %.0fs ago\n", text_cell(stop, "upstream").text,
               text_cell(stop, "reason").text, number_at(stop, "count"),
               now - number_at(stop, "last"));
        if (!json_equal(json_object_get(stop, "advice"), json_object_get(next, "advice"))) {
            printf("    %s\n", text_cell(stop, "advice").text);
        }
    }
}

/* The headline, or a notice. */
static void print_finding(const json_t *finding)
{
    struct cell detail = text_cell(finding, "detail");
    printf("%s.%s%s\n", text_cell(finding, "text").text, detail.text[0] ? " " : "", detail.text);
}

static void print_findings(const json_t *status)
{
    const json_t *headline = json_object_get(status, "headline");
    const json_t *notices = json_object_get(status, "notices");
    if (json_is_object(headline)) {
        putchar('\n');
        print_finding(headline);
    }
    for (size_t i = 0; i < json_array_size(notices); i++) {
        const json_t *notice = json_array_get(notices, i);
        if (!json_equal(json_object_get(notice, "text"), json_object_get(headline, "text"))) {
            print_finding(notice);
        }
    }
}

static void print_listeners(const json_t *listeners)
{
    for (size_t i = 0; i < json_array_size(listeners); i++) {
        const json_t *listener = json_array_get(listeners, i);
        bool mapped = json_is_string(json_object_get(listener, "upstream"));
        printf("  %s  # %s\n", text_cell(listener, "command").text,
               mapped ? text_cell(listener, "upstream").text : "forward proxy");
    }
}

static void print_store(const json_t *store, const json_t *outbox)
{
    if (!json_is_object(store)) {
        return;
    }
    printf("\nOutbox: %.0f pending, the oldest for %.0fs; %.0f delivered, %.0f failed; "
           "disabled endpoints %.0f\n",
           number_at(outbox, "pending"), number_at(outbox, "oldest_age_seconds"),
           number_at(outbox, "delivered"), number_at(outbox, "failed"),
           number_at(outbox, "disabled_endpoints"));
    printf("Store: %.1f of %.1f MiB; errors %.0f\n", number_at(store, "bytes") / (1 << 20),
           number_at(store, "max_bytes") / (1 << 20), number_at(store, "errors"));
}

static struct cell time_cell(const json_t *object, const char *key)
{
    struct cell cell = {"-"};
    time_t moment = (time_t)json_integer_value(json_object_get(object, key));
    struct tm local;
    if (localtime_r(&moment, &local) != NULL) {
        strftime(cell.text, sizeof(cell.text), "%b %d %T %Z", &local);
    }
    return cell;
}

static void print_incidents(const json_t *incidents)
{
    if (json_array_size(incidents) > 0) {
        puts("\nIncidents:");
    }
    for (size_t i = 0; i < json_array_size(incidents) && i < MAX_EXPLAINED; i++) {
        const json_t *incident = json_array_get(incidents, i);
        const json_t *cause = json_array_get(json_object_get(incident, "causes"), 0);
        bool ongoing = json_is_true(json_object_get(incident, "ongoing"));
        printf("  %s: %s from %s to %s, %.0f failed (%s)\n", text_cell(incident, "upstream").text,
               text_cell(incident, "health").text, time_cell(incident, "first").text,
               ongoing ? "now" : time_cell(incident, "last").text, number_at(incident, "failed"),
               cause != NULL ? text_cell(cause, "name").text : "no-answer");
    }
}

void status_print_text(const json_t *status)
{
    const json_t *upstreams = json_object_get(status, "upstreams");
    print_upstreams(upstreams);
    print_findings(status);
    if (strcmp(text_cell(json_object_get(status, "headline"), "health").text, "idle") == 0) {
        print_listeners(json_object_get(status, "listeners"));
    }
    for (size_t i = 0, explained = 0; i < json_array_size(upstreams) && explained < MAX_EXPLAINED;
         i++) {
        if (is_in_trouble(json_array_get(upstreams, i))) {
            print_trouble(json_array_get(upstreams, i));
            explained++;
        }
    }
    print_store(json_object_get(status, "store"), json_object_get(status, "outbox"));
    print_incidents(json_object_get(status, "incidents"));
    print_stops(json_object_get(status, "stops"), number_at(status, "time"));
}
