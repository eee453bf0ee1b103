/* retryd explain: says what would happen to one request, and sends nothing. */
#include "cli/commands.h"

#include "base/units.h"
#include "cli/print.h"
#include "config/faults.h"
#include "config/options.h"
#include "config/profile.h"
#include "config/route.h"
#include "policy/backoff.h"
#include "policy/classify.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_DELAY_ROWS = 50
};

struct request {
    struct str method;
    struct url url;
};

/* To the millisecond, once that is under a thousandth of the whole. */
static const char *format_wait(int64_t wait_us, char text[UNITS_TEXT_SIZE])
{
    if (wait_us > SECOND_US) {
        wait_us = (wait_us + MILLISECOND_US / 2) / MILLISECOND_US * MILLISECOND_US;
    }
    return units_format_duration(wait_us, text);
}

static void print_range(struct delay_range range)
{
    char text[UNITS_TEXT_SIZE];
    if (range.low_us < range.high_us) {
        printf("%s to ", format_wait(range.low_us, text));
    }
    fputs(format_wait(range.high_us, text), stdout);
}

static bool is_connect(const struct request *request)
{
    return str_equal(request->method, STR("CONNECT"));
}

/* False when the URL names no destination. */
static bool find_upstream(const struct config *config, const struct request *request,
                          struct host_match *match)
{
    const struct origin *origin = &request->url.origin;
    if (is_connect(request)) {
        *match = (struct host_match){route_tunnel(config, origin), false};
        return true;
    }
    const struct listener_config *listener = route_listener(config, origin);
    if (!listener && origin->scheme == SCHEME_UNIX) {
        puts("Listener:  none has that path, and a forward proxy reaches no Unix socket");
        return false;
    }
    if (!listener) {
        *match = route_host(config, origin);
        return true;
    }
    printf("Listener:  %s%s\n", listener->name,
           listener->upstream ? "" : ", a forward proxy; give the URL that a client asks it for");
    *match = (struct host_match){listener->upstream, true};
    return listener->upstream != NULL;
}

static void print_upstream(struct host_match match, const struct request *request)
{
    char origin[ORIGIN_TEXT_SIZE];
    struct str target = request->url.path;
    struct str path = str_cut(&target, '?');
    printf("Upstream:  %s\n", match.upstream->name);
    for (size_t i = 0; i < match.upstream->url_count && !is_connect(request); i++) {
        const struct url *url = &match.upstream->urls[i];
        origin_format(&url->origin, origin);
        printf("Sent to:   %s%s%.*s%.*s\n", origin, url->origin.scheme == SCHEME_UNIX ? " " : "",
               STR_ARGS(match.prefixed ? url->path : STR("")), STR_ARGS(path));
    }
    for (size_t i = 0; i < match.upstream->headers.count && !is_connect(request); i++) {
        const struct field *field = &match.upstream->headers.items[i];
        printf("%s %.*s\n",
               field->value.len > 0 ? "Sets:     " : "Removes:  ", STR_ARGS(field->name));
    }
    for (const struct upstream_config *from = match.upstream;
         from->fallback && !is_connect(request); from = from->fallback) {
        printf("Fallback:  %s, %s the client's credentials\n", from->fallback->name,
               from->fallback_credentials ? "with" : "without");
    }
}

/* False when the request would be refused. */
static bool print_unlisted(const struct config *config, const struct origin *origin)
{
    char text[ORIGIN_TEXT_SIZE];
    struct address ip;
    bool denied = address_from_ip(&ip, origin->host, origin->port) &&
                  cidr_list_contains(&config->forward.deny, &ip);
    origin_format(origin, text);
    printf("Upstream:  %s, which is unlisted\n", text);
    if (denied || !config->forward.allow_unlisted) {
        printf("Refused:   403, because of forward.%s\n", denied ? "deny" : "unlisted");
        return false;
    }
    return true;
}

static const struct policy *print_route(const struct upstream_config *upstream,
                                        const struct request *request)
{
    const struct route_config *route =
        is_connect(request) ? NULL : route_path(upstream, request->method, request->url.path);
    if (!route) {
        puts("Route:     none");
        return &upstream->policy;
    }
    printf("Route:     routes[%td], path_prefix %.*s", route - upstream->routes,
           STR_ARGS(route->path_prefix.len > 0 ? route->path_prefix : STR("/")));
    if (route->methods.count > 0) {
        fputs(", methods ", stdout);
        value_print(option_find(route_options, "methods"), &route->methods, stdout);
    }
    putchar('\n');
    return &route->policy;
}

static void print_repeatability(const struct retry_settings *retry, const struct request *request,
                                struct request_facts facts)
{
    fputs("Retried:   ", stdout);
    if (retry->max_retries == 0) {
        puts("no: retry.max_retries is 0. A request that is safe to repeat is still sent\n"
             "           again, once, if a kept connection closes before any response byte");
    } else if (is_connect(request)) {
        puts("only the dial: retryd cannot see inside a tunnel");
    } else if (facts.listed_method) {
        printf("yes: %.*s is in retry.methods\n", STR_ARGS(request->method));
    } else if (facts.safe) {
        printf("yes: by retry.%s\n", retry->safe ? "safe" : "safe_suffixes");
    } else if (facts.needs_key) {
        printf("yes: retryd generates an Idempotency-Key for a %.*s that has none\n",
               STR_ARGS(request->method));
    } else {
        printf("no: %.*s is not in retry.methods. The exceptions:\n", STR_ARGS(request->method));
        if (retry->idempotency_key == KEY_HONOR || retry->idempotency_key == KEY_GENERATE) {
            puts("           - the request has an Idempotency-Key");
        }
        puts("           - no byte of it was sent\n"
             "           - the upstream says to retry, or sends one of retry.unprocessed_statuses");
    }
    if (request->url.origin.scheme == SCHEME_HTTPS && !is_connect(request)) {
        puts("Note:      most clients send https:// through a CONNECT tunnel, where only the dial\n"
             "           is repeated; send http:// to an upstream whose url is https://");
    }
}

static void print_hedge(const struct policy *policy, struct request_facts facts)
{
    if (request_is_hedgeable(&facts, policy) && policy->hedge.after_us != AUTO) {
        printf("Hedged:    yes%s\n",
               facts.write && !facts.keyed
                   ? "; with no key, the cancelled attempt may run after a later write"
                   : "");
    }
}

static void print_faults(const struct fault_settings *faults)
{
    char text[FAULTS_TEXT_SIZE];
    if (faults_are_on(faults)) {
        printf("Faults:    on: %s\n", faults_describe(faults, text));
    }
}

static void print_enforcement(const struct retry_settings *retry)
{
    char keep[UNITS_TEXT_SIZE];
    printf("Enforced:  with an Idempotency-Key it runs at most once, and is not retried once it\n"
           "           may have run. Repeats get the stored response for %s\n",
           units_format_duration(retry->keep_results_us, keep));
}

static void print_outbox(const struct outbox_settings *outbox)
{
    char span[UNITS_TEXT_SIZE];
    printf("Outbox:    %s, it is stored, gets a 202, and is tried ",
           outbox->mode == OUTBOX_ALWAYS ? "always" : "with Prefer: respond-async");
    if (outbox->give_up_after_us == NEVER_US) {
        puts("without end");
    } else {
        printf("for up to %s\n", units_format_duration(outbox->give_up_after_us, span));
    }
    if (outbox->secrets.count > 0) {
        printf("Signed:    each try, with %zu secret%s\n", outbox->secrets.count,
               units_plural(outbox->secrets.count));
    }
}

/* Returns the most time that backoff can take before the deadline. */
static int64_t print_delays(const struct policy *policy)
{
    int retries = policy->retry.max_retries;
    int64_t total_us = policy->timeouts.total_us;
    struct delay_range sum = {0};
    fputs(retries > 0 ? "\nDelays\n" : "", stdout);
    for (int n = 0; n < retries; n++) {
        struct delay_range range = backoff_range(&policy->backoff, n);
        if (sum.low_us + range.low_us >= total_us) {
            printf("  retry %d and later: unreachable within timeouts.total\n", n + 1);
            break;
        }
        sum.low_us += range.low_us;
        sum.high_us = time_min(sum.high_us + range.high_us, total_us);
        if (n < MAX_DELAY_ROWS || n == retries - 1) {
            printf("  retry %d: ", n + 1);
            print_range(range);
            puts(sum.high_us == total_us ? ", if the deadline allows" : "");
        } else if (n == MAX_DELAY_ROWS) {
            puts("  ...");
        }
    }
    return sum.high_us;
}

/* Every attempt runs to its timeouts, and every wait is the longest that an upstream can cause. */
static int64_t longest_request_us(const struct policy *policy)
{
    struct backoff_settings slowest = policy->backoff;
    slowest.base_us = time_max(slowest.base_us, slowest.throttled_base_us);
    int64_t asked_us = policy->retry.max_retry_after_us + policy->retry.max_retry_after_us / 5;
    int64_t attempt_us =
        time_min(policy->timeouts.connect_us + attempt_timeout_us(&policy->timeouts), NEVER_US);
    int retries = policy->retry.max_retries;
    int64_t sum_us = attempt_us + (retries > 0 ? policy->retry.restart_grace_us : 0);
    for (int n = 0; n < retries && sum_us < policy->timeouts.total_us; n++) {
        sum_us += time_max(backoff_range(&slowest, n).high_us, asked_us) + attempt_us;
    }
    return time_min(sum_us, policy->timeouts.total_us);
}

static void print_worst_case(const struct policy *policy, int64_t backoff_us)
{
    char text[UNITS_TEXT_SIZE];
    int64_t longest_us = longest_request_us(policy);
    printf("\nWorst-case wait\n  in backoff: %s\n", format_wait(backoff_us, text));
    printf("  in all:     %s, with slow attempts and Retry-After%s\n",
           longest_us == NEVER_US ? "no limit" : format_wait(longest_us, text),
           longest_us == policy->timeouts.total_us ? " (timeouts.total)" : "");
}

/* Says where each `auto` starts, and why a host that has nothing to do with git has its profile. */
static void print_note(const struct option_spec *option, const char *text)
{
    static const struct {
        const char *key, *value, *note;
    } notes[] = {
        {"profile", "git",
         "the default for most hosts; it only makes a git fetch safe to repeat, unless you write "
         "it"},
        {"attempt", "auto", "no attempt is cut before the deadline"},
        {"after", "auto",
         "while attempt is auto, a read is hedged after 60s, or 10s on a quick route"},
        {"ratio", "auto", "starts at 0.5, and is 0.1 for a while once the bucket has emptied"},
        {"open", "auto", "starts at 1s, with one more probe in each hundred refusals"},
        {"max_open", "auto", "5s while open is auto, and otherwise 30s"},
        {"max_concurrent", "auto", "starts with no limit"},
    };
    for (size_t i = 0; i < COUNT_OF(notes); i++) {
        if (strcmp(option->name, notes[i].key) == 0 && strcmp(text, notes[i].value) == 0) {
            printf("  # %s", notes[i].note);
        }
    }
}

static void print_value(const struct option_spec *option, const void *value, int indent)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (out) {
        value_print(option, value, out);
        fclose(out);
    }
    if (size > 0) {
        printf("%*s%s: %s", indent, "", option->name, text);
        print_note(option, text);
        putchar('\n');
    }
    free(text);
}

static bool is_switched_off(const struct policy *policy, const struct option_spec *section)
{
    return (section->offset == offsetof(struct policy, faults) &&
            !faults_are_on(&policy->faults)) ||
           (section->offset == offsetof(struct policy, outbox) &&
            policy->outbox.mode == OUTBOX_OFF);
}

static void print_policy(const struct policy *policy)
{
    puts("\nPolicy");
    for (const struct option_spec *section = policy_options; section->name; section++) {
        if (!section->children) {
            if (section->type->print) {
                print_value(section, (const char *)policy + section->offset, 2);
            }
            continue;
        }
        if (is_switched_off(policy, section)) {
            continue;
        }
        printf("  %s:\n", section->name);
        for (const struct option_spec *option = section->children; option->name; option++) {
            if (option->children) {
                printf("    # %s: %zu, and %zu of the profile's\n", option->name,
                       policy->retry.rules.count, policy->retry.profile_rules.count);
            } else {
                print_value(option, (const char *)policy + section->offset + option->offset, 4);
            }
        }
    }
}

static void explain(const struct config *config, const struct request *request)
{
    const struct policy *policy = &config->defaults;
    struct host_match match;
    if (!find_upstream(config, request, &match)) {
        return;
    }
    if (match.upstream) {
        print_upstream(match, request);
        policy = print_route(match.upstream, request);
    } else if (!print_unlisted(config, &request->url.origin)) {
        return;
    }
    const struct origin *origin =
        match.upstream ? &match.upstream->urls[0].origin : &request->url.origin;
    struct policy effective = profile_apply_at(policy, origin->host);
    policy = &effective;
    struct request_facts facts = classify_request(
        &policy->retry, &(struct head){.method = request->method}, 0, request->url.path);
    print_repeatability(&policy->retry, request, facts);
    print_hedge(policy, facts);
    if (policy->retry.idempotency_key == KEY_ENFORCE && !is_connect(request)) {
        print_enforcement(&policy->retry);
    }
    if (policy->outbox.mode != OUTBOX_OFF && !is_connect(request)) {
        print_outbox(&policy->outbox);
    }
    print_faults(&policy->faults);
    print_worst_case(policy, print_delays(policy));
    print_policy(policy);
}

static bool parse_request(struct request *request, const char *method, const char *url,
                          struct arena *arena, struct error *error)
{
    struct value_input input = {.text = method, .arena = arena, .error = error};
    if (method[0] == '\0' || !type_method.parse(&input, &request->method)) {
        return error_set(error, "bad METHOD: expected one such as GET, and then the URL");
    }
    if (url[0] == '/') {
        return error_set(error, "bad URL: put http:// and the upstream's host, or its listener's "
                                "address, before the path");
    }
    struct str text = {url, strcspn(url, "#")};
    const char *problem = is_connect(request) && !strchr(url, '/')
                              ? origin_parse(&request->url.origin, SCHEME_HTTPS, text)
                              : url_parse(&request->url, text);
    return !problem || error_set(error, "bad URL: %s", problem);
}

int command_explain(const struct config_source *source, const char *method, const char *url)
{
    struct error error;
    struct arena arena = {0};
    struct request request = {0};
    struct config *config =
        parse_request(&request, method, url, &arena, &error) ? config_load(source, &error) : NULL;
    int status = config ? EXIT_OK : print_failure(EXIT_USAGE, &error);
    if (config) {
        explain(config, &request);
    }
    config_free(config);
    arena_fini(&arena);
    return status;
}
