/* `retryd tail`: prints each request as it ends. Only requests go to stdout. */
#include "cli/commands.h"

#include "cli/print.h"

#include <stdio.h>

/* Prints the member's text after `before`, if there is such a member. */
static void print_text(const char *before, const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    if (text) {
        fputs(before, stdout);
        print_escaped(text);
    }
}

static double number_at(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static void print_mark(const json_t *object, const char *key)
{
    if (json_is_true(json_object_get(object, key))) {
        printf(" %s", key);
    }
}

static void print_result(const json_t *object)
{
    if (number_at(object, "status") > 0) {
        printf(" %.0f", number_at(object, "status"));
    }
    print_text(" grpc-", object, "grpc");
    print_text(" ", object, "failure");
    print_mark(object, "cancelled");
    printf(" %.1fms", number_at(object, "duration_ms"));
}

static void print_attempt(const json_t *attempt, const json_t *request)
{
    printf("\n    +%.1fms", number_at(attempt, "start_ms"));
    print_text(" ", attempt, "kind");
    if (!json_equal(json_object_get(attempt, "upstream"), json_object_get(request, "upstream"))) {
        print_text(" ", attempt, "upstream");
    }
    print_text(" ", attempt, "replica");
    print_result(attempt);
    print_mark(attempt, "fault");
    print_text(": ", attempt, "cause");
}

static void print_request(const json_t *request)
{
    const json_t *attempts = json_object_get(request, "attempts");
    print_text("", request, "time");
    print_text(" ", request, "upstream");
    print_text(" ", request, "method");
    print_text(" ", request, "path");
    print_result(request);
    print_text(" ", request, "outcome");
    print_mark(request, "replayed");
    print_text(" stop=", request, "stop");
    print_text(" id=", request, "id");
    print_text(" trace=", request, "trace");
    print_text(" delivery=", request, "delivery");
    print_text(": ", request, "cause");
    for (size_t i = 0; i < json_array_size(attempts); i++) {
        print_attempt(json_array_get(attempts, i), request);
    }
    if (number_at(request, "attempts_omitted") > 0) {
        printf("\n    attempts not shown: %.0f", number_at(request, "attempts_omitted"));
    }
}

static bool print_item(json_t *item, void *context, struct error *error)
{
    const struct remote *remote = context;
    if (json_object_get(item, "following")) {
        fputs("retryd: following requests as they end\n", stderr);
        return true;
    }
    if (json_object_get(item, "lost")) {
        fprintf(stderr, "retryd: missed %.0f requests, which came faster than they were read\n",
                number_at(item, "lost"));
        return true;
    }
    if (remote->json) {
        json_dumpf(item, stdout, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    } else {
        print_request(item);
    }
    putchar('\n');
    return print_check(fflush(stdout) == 0, error);
}

int command_tail(const struct remote *remote, const char *upstream)
{
    json_t *request = upstream ? json_pack("{ss ss}", "command", "tail", "upstream", upstream)
                               : json_pack("{ss}", "command", "tail");
    return remote_ask(remote, request, print_item, (void *)remote);
}
