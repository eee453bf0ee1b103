/* `retryd status`: asks a running daemon for /status, and prints it as tables or as JSON. */
#include "cli/commands.h"
#include "observe/escape.h"

#include <errno.h>
#include <event2/buffer.h>
#include <jansson.h>
#include <stdio.h>
#include <sys/time.h>
#include <time.h>
#include <unistd.h>

#define USUAL_ADMIN "127.0.0.1:9902"

enum {
    PATIENCE_SECONDS = 5,
    MAX_REPLY = 64 * 1024 * 1024,
    CELL_SIZE = 1024,
    MAX_EXPLAINED = 5, /* upstreams in trouble, or incidents; the worst first */
};

struct cell {
    char text[CELL_SIZE];
};

static bool address_from_file(const struct config_source *source, struct address *address,
                              struct error *error)
{
    struct config *config = config_load(source, error);
    if (config == NULL) {
        return false;
    }
    bool found = config->admin.name != NULL && config->admin.systemd_name == NULL;
    if (found) {
        *address = config->admin.address;
    } else {
        error_set(error, "%s: admin.address is not set to an address; give one with --admin",
                  source->file);
    }
    config_free(config);
    return found;
}

static bool find_admin(const struct config_source *source, struct address *address,
                       struct error *error)
{
    if (source->admin == NULL && source->file != NULL) {
        return address_from_file(source, address, error);
    }
    return address_parse(address, source->admin != NULL ? source->admin : USUAL_ADMIN, error) ||
           error_set(error, "--admin: expected IP:PORT or unix:/PATH, as in %s", USUAL_ADMIN);
}

/* False with errno set. The daemon ends its reply by closing. */
static bool exchange(int fd, const struct address *address, struct evbuffer *reply)
{
    static const char request[] = "GET /status HTTP/1.0\r\n\r\n";
    struct timeval patience = {.tv_sec = PATIENCE_SECONDS};
    time_t deadline = time(NULL) + PATIENCE_SECONDS;
    if (setsockopt(fd, SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof(patience)) != 0 ||
        setsockopt(fd, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience)) != 0 ||
        connect(fd, &address->any, address->length) != 0 ||
        send(fd, request, sizeof(request) - 1, MSG_NOSIGNAL) < 0) {
        return false;
    }
    while (evbuffer_get_length(reply) <= MAX_REPLY && time(NULL) <= deadline) {
        int length = evbuffer_read(reply, fd, -1);
        if (length <= 0) {
            return length == 0;
        }
    }
    errno = evbuffer_get_length(reply) > MAX_REPLY ? EMSGSIZE : ETIMEDOUT;
    return false;
}

static json_t *parse_reply(struct evbuffer *reply, struct error *error)
{
    size_t length = evbuffer_get_length(reply);
    struct str rest = {(const char *)evbuffer_pullup(reply, -1), length};
    ev_ssize_t head_length = evbuffer_search(reply, "\r\n\r\n", 4, NULL).pos;
    if (rest.ptr == NULL || head_length < 0) {
        error_set(error, "the answer is not HTTP");
        return NULL;
    }
    struct str body = str_skip(rest, (size_t)head_length);
    json_t *status = json_loadb(body.ptr, body.len, 0, NULL);
    if (json_is_array(json_object_get(status, "upstreams"))) {
        return status;
    }
    json_decref(status);
    struct cell line;
    escape_bytes(str_cut(&rest, '\r'), line.text, 80);
    error_set(error,
              "the answer is \"%s\", with no status; check admin.address and admin.allow_clients",
              line.text);
    return NULL;
}

static json_t *fetch_status(const struct address *address, struct error *error)
{
    json_t *status = NULL;
    struct evbuffer *reply = evbuffer_new();
    int fd = socket(address->any.sa_family, SOCK_STREAM, 0);
    if (reply != NULL && fd >= 0 && exchange(fd, address, reply)) {
        status = parse_reply(reply, error);
    } else {
        error_set(error, "%s; is retryd running, with admin.address or --admin set?",
                  strerror(errno == EAGAIN || errno == EINPROGRESS ? ETIMEDOUT : errno));
    }
    if (fd >= 0) {
        close(fd);
    }
    if (reply != NULL) {
        evbuffer_free(reply);
    }
    return status;
}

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

static int column_width(const json_t *rows, const char *key)
{
    size_t width = strlen("UPSTREAM");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        size_t length = strlen(text_cell(json_array_get(rows, i), key).text);
        width = length > width ? length : width;
    }
    return (int)width;
}

static void print_upstreams(const json_t *upstreams)
{
#define UPSTREAM_ROW "%-*s  %-10s  %-9s  %6s  %8s  %7s  %7s  %13s  %8s  %5s  %11s  %5s  %8s\n"
    int width = column_width(upstreams, "name");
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

static void print_tables(const json_t *status)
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

/* Without the charts' rows, which would bury the rest. */
static void print_json(json_t *status)
{
    json_t *upstreams = json_object_get(status, "upstreams");
    for (size_t i = 0; i < json_array_size(upstreams); i++) {
        json_object_del(json_array_get(upstreams, i), "history");
    }
    json_object_del(status, "history");
    json_dumpf(status, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6));
    putchar('\n');
}

int command_status(const struct config_source *source, bool json)
{
    struct error error;
    struct address address;
    if (!find_admin(source, &address, &error)) {
        fprintf(stderr, "%s\n", error.text);
        return EXIT_USAGE;
    }
    json_t *status = fetch_status(&address, &error);
    if (status == NULL) {
        char name[ADDRESS_TEXT_SIZE];
        fprintf(stderr, "retryd: no status from %s: %s\n", address_format(&address, name),
                error.text);
        return EXIT_RUNTIME;
    }
    if (json) {
        print_json(status);
    } else {
        print_tables(status);
    }
    json_decref(status);
    return EXIT_OK;
}
