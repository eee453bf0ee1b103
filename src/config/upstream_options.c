/* The options of an upstream, a route and `defaults`. */
#include "config/option_macros.h"
#include "config/options.h"

/* clang-format off */
static const char *const key_modes[] = {"ignore", "honor", "generate", "enforce", NULL};
static const char *const outbox_modes[] = {"off", "on-request", "always", NULL};
static const char *const actions[] = {"stop", "retry", "unprocessed", NULL};
static const char *const error_forms[] = {"problem", "openai", "anthropic", "stripe", "aws", "github", NULL};
static const char *const protocols[] = {"auto", "http1", "http2", NULL};
static const char *const strategies[] = {"fixed", "linear", "exponential", NULL};
static const char *const jitters[] = {"none", "full", "equal", "decorrelated", NULL};

const char *const profile_names[] = {"auto", "none", "openai", "anthropic", "stripe", "aws", "github", "git", NULL};

static const char *const preset_names[] = {"api", "database", "queue", "external", NULL};
const struct preset_key preset_keys[] = {
    {"backoff", "base",        {"100ms", "50ms",  "200ms",        "1s"}},
    {"backoff", "multiplier",  {"2",     "1.5",   "2",            "2"}},
    {"backoff", "max",         {"30s",   "10s",   "60s",          "300s"}},
    {"retry",   "max_retries", {"5",     "8",     "10",           "15"}},
    {"backoff", "jitter",      {"full",  "equal", "decorrelated", "full"}},
    {0},
};

const struct option_spec rule_options[] = {
    {"status", AT(rule, status), LIST(type_condition, NULL),
     .help = "Match these outcomes. Unset, any response matches."},
    {"header", AT(rule, header), .shape = SHAPE_FIELDS, .type = &type_field_prefix,
     .help = "Match a response whose fields start with these values, in any case."},
    {"body", AT(rule, body), LIST(type_text, ""),
     .help = "Match one of these texts in the body's first 4 KiB, or an event stream's first event."},
    {"after", AT(rule, after), LIST(type_text, ""),
     .help = "Pass over opening events that have one of these texts."},
    {"methods", AT(rule, methods), LIST(type_method, ""), .help = "Match these methods."},
    {"path_suffix", AT(rule, path_suffix), LIST(type_text, ""), .help = "Match a path that ends in one of these."},
    {"query", AT(rule, query), LIST(type_text, ""), .help = "Match a query parameter of one of these names."},
    {"then", AT(rule, then), CHOICE(NULL, actions),
     .help = "stop relays the response; retry counts as a condition; unprocessed retries any method. Required."},
    {"wait", AT(rule, wait_us), DURATION(NULL, 0), .help = "The wait to assume when the response names none."},
    {0},
};

static const struct option_spec retry_options[] = {
    {"max_retries", AT(retry_settings, max_retries), BOUNDED(type_count, "5", 0, 1e6),
     .help = "Retries after the first attempt. 0 also ends restart_grace and auto hedges, but not the resend after a stale connection."},
    {"conditions", AT(retry_settings, conditions),
     LIST(type_condition, "connect-failure, reset, timeout, 429, 502, 503, 504, 529, grpc-unavailable"),
     .help = "Outcomes worth a retry. A class such as 5xx, or grpc-aborted, is one too."},
    {"methods", AT(retry_settings, methods),
     LIST(type_method, "GET, HEAD, PUT, DELETE, OPTIONS, TRACE, QUERY"),
     .help = "Methods that are safe to repeat without an Idempotency-Key."},
    {"safe", AT(retry_settings, safe), BOOLEAN("false"),
     .help = "Any method may be repeated, and may go on to the fallback even when it is in doubt."},
    {"safe_suffixes", AT(retry_settings, safe_suffixes), LIST(type_text, ""),
     .help = "A POST whose path ends in one of these is safe in the same way."},
    {"idempotency_key", AT(retry_settings, idempotency_key), CHOICE("honor", key_modes),
     .help = "honor repeats a request that has an Idempotency-Key; generate also adds keys; enforce runs each key at most once, and needs a store."},
    {"keep_results", AT(retry_settings, keep_results_us), DURATION("24h", MILLISECOND_US),
     .help = "With enforce, how long a key and its response are kept."},
    {"unprocessed_statuses", AT(retry_settings, unprocessed_statuses), LIST(type_status, ""),
     .help = "Statuses that mean the upstream did no work, so that any method is retried."},
    {"rules", .shape = SHAPE_SECTION_LIST, .children = rule_options,
     .help = "What particular answers mean. The first rule whose tests all pass decides."},
    {"attempt_header", AT(retry_settings, attempt_header), .type = &type_text,
     .help = "A request is sent only once if this field says attempt=2 or more."},
    {"max_retry_after", AT(retry_settings, max_retry_after_us), DURATION("30s", 0),
     .help = "Longest named wait to wait out."},
    {"restart_grace", AT(retry_settings, restart_grace_us), DURATION("3s", 0),
     .help = "How long requests wait for an upstream that refuses connections."},
    {"max_body", AT(retry_settings, max_body), BOUNDED(type_size, "16MiB", 0, TIB),
     .help = "Largest request body kept for replay. A larger one is sent once."},
    {"hold_response", AT(retry_settings, hold_response), BOUNDED(type_size, "64KiB", 0, 1024 * MIB),
     .help = "A response up to this length is held until whole, so that a cut can be retried."},
    {"hold_head", AT(retry_settings, hold_head_us), DURATION("250ms", 0),
     .help = "How long any other response waits for its body's first byte."},
    {"hold_unsized", AT(retry_settings, hold_unsized_us), DURATION("0", 0),
     .help = "How long a response of unknown length, but no event stream, is held within hold_response."},
    {"resume", AT(retry_settings, resume), BOOLEAN("true"),
     .help = "Continue a cut download with a Range request."},
    {0},
};

static const struct option_spec backoff_options[] = {
    {"strategy", AT(backoff_settings, strategy), CHOICE("exponential", strategies),
     .help = "How the delay grows."},
    {"jitter", AT(backoff_settings, jitter), CHOICE("full", jitters),
     .help = "How it is randomised."},
    {"base", AT(backoff_settings, base_us), DURATION("100ms", 0),
     .help = "The first delay."},
    {"throttled_base", AT(backoff_settings, throttled_base_us), DURATION("500ms", 0),
     .help = "Replaces base after a 429 that names no wait."},
    {"multiplier", AT(backoff_settings, multiplier), BOUNDED(type_number, "2", 1, 1000),
     .help = "Growth of an exponential delay."},
    {"max", AT(backoff_settings, max_us), DURATION("30s", 0),
     .help = "The longest delay."},
    {0},
};

static const struct option_spec timeout_options[] = {
    {"connect", AT(timeout_settings, connect_us), TIMEOUT("2s"),
     .help = "Limit on name lookup, TCP and TLS together."},
    {"attempt", AT(timeout_settings, attempt_us), BOUNDED(type_auto_timeout, "auto", 0, YEAR_US),
     .help = "Limit from a request's last byte to the response's head. auto sets none."},
    {"total", AT(timeout_settings, total_us), TIMEOUT("15m"),
     .help = "The deadline for all attempts and waits, until a response starts."},
    {"idle", AT(timeout_settings, idle_us), TIMEOUT("5m"),
     .help = "Limit on silence in a body or a tunnel, or between requests."},
    {"pool_idle", AT(timeout_settings, pool_idle_us), DURATION("30s", 0),
     .help = "How long an unused upstream connection stays open."},
    {"propagate", AT(timeout_settings, propagate), BOOLEAN("false"),
     .help = "Tell the upstream the time left, in Retryd-Timeout-Ms."},
    {0},
};

static const struct option_spec hedge_options[] = {
    {"after", .type = &type_hedge, .initial = "auto", .max = YEAR_US,
     .help = "When it starts. auto hedges a read that is far overdue, if timeouts.attempt is auto."},
    {0},
};

static const struct option_spec fault_options[] = {
    {"share", AT(fault_settings, share), BOUNDED(type_ratio, "100%", 0, 1), .help = "Share of attempts that meet the fault."},
    {"status", AT(fault_settings, status), BOUNDED(type_count, NULL, 200, 599), .help = "Answer with this status, and send nothing."},
    {"delay", AT(fault_settings, delay_us), DURATION(NULL, 0), .help = "Wait this long, and then send."},
    {"reset", AT(fault_settings, reset), BOOLEAN("false"), .help = "Fail as if reset after sending."},
    {0},
};

static const struct option_spec outbox_options[] = {
    {"mode", AT(outbox_settings, mode), .type = &type_mode, .initial = "off", .choices = outbox_modes,
     .help = "Which requests to store. on-request means Prefer: respond-async."},
    {"base", AT(outbox_settings, base_us), DURATION("5s", MILLISECOND_US),
     .help = "The first delay between tries. It doubles, with jitter."},
    {"max", AT(outbox_settings, max_us), DURATION("1h", MILLISECOND_US), .help = "Longest such delay."},
    {"give_up_after", AT(outbox_settings, give_up_after_us), TIMEOUT("72h"), .help = "A delivery that is this old fails."},
    {"disable_after", AT(outbox_settings, disable_after_us), TIMEOUT("24h"),
     .help = "An endpoint that fails for this long is disabled."},
    {"keep", AT(outbox_settings, keep_us), DURATION("168h", 0), .help = "How long a finished delivery is kept."},
    {"secret", AT(outbox_settings, secrets), LIST(type_webhook_secret, ""),
     .help = "Keys for Standard Webhooks signatures."},
    {0},
};

static const struct option_spec budget_options[] = {
    {"enabled", AT(budget_settings, enabled), BOOLEAN("true"),
     .help = "Make each retry and hedge cost a token."},
    {"ratio", AT(budget_settings, ratio), BOUNDED(type_auto_ratio, "auto", 0, 100),
     .help = "Tokens for each success. auto is 0.5, and 0.1 for a while after the bucket empties."},
    {"min_per_second", AT(budget_settings, min_per_second), BOUNDED(type_number, "1", 0, MANY),
     .help = "Tokens for each second."},
    {"burst", AT(budget_settings, burst), BOUNDED(type_count, "100", 0, MANY),
     .help = "The bucket's size. It starts full."},
    {"refund", AT(budget_settings, refund), BOOLEAN("false"),
     .help = "Give back the token of a retry that succeeds."},
    {0},
};

static const struct option_spec breaker_options[] = {
    {"enabled", AT(breaker_settings, enabled), BOOLEAN("true"),
     .help = "Refuse the kinds of request that keep failing."},
    {"consecutive_failures", AT(breaker_settings, consecutive_failures), BOUNDED(type_count, "20", 1, MANY),
     .help = "Failed first attempts in a row that open it."},
    {"failure_ratio", AT(breaker_settings, failure_ratio), BOUNDED(type_ratio, "0.8", 0.001, 1),
     .help = "Share of failed first attempts that opens it."},
    {"min_requests", AT(breaker_settings, min_requests), BOUNDED(type_count, "20", 1, MANY),
     .help = "Requests needed before failure_ratio applies."},
    {"window", AT(breaker_settings, window_us), DURATION("10s", MILLISECOND_US),
     .help = "Period for those two."},
    {"open", AT(breaker_settings, open_us), BOUNDED(type_auto_duration, "auto", MILLISECOND_US, YEAR_US),
     .help = "Wait before a probe, less up to half as jitter. It doubles when one fails. auto is 1s, or a hundred refusals."},
    {"max_open", AT(breaker_settings, max_open_us), BOUNDED(type_auto_duration, "auto", MILLISECOND_US, YEAR_US),
     .help = "Longest such wait. auto is 5s, or 30s if open is a duration."},
    {"probes", AT(breaker_settings, probes), BOUNDED(type_count, "1", 1, 1e6),
     .help = "Probes that must all succeed to close it."},
    {0},
};

static const struct option_spec throttle_options[] = {
    {"enabled", AT(throttle_settings, enabled), BOOLEAN("false"),
     .help = "Refuse more requests as the success rate falls."},
    {"hold", AT(throttle_settings, hold), BOOLEAN("true"),
     .help = "Hold and pace a caller after a 429 that names a wait, whatever enabled says."},
    {"k", AT(throttle_settings, k), BOUNDED(type_number, "2", 1, 1000),
     .help = "Requests allowed for each success."},
    {"window", AT(throttle_settings, window_us), DURATION("30s", MILLISECOND_US),
     .help = "Period over which they are counted."},
    {0},
};

static const struct option_spec limit_options[] = {
    {"max_concurrent", AT(limit_settings, max_concurrent), BOUNDED(type_auto_count, "auto", 1, MANY),
     .help = "Attempts in flight; the rest queue. auto limits only an overload, and refuses the excess."},
    {"max_waiting", AT(limit_settings, max_waiting), BOUNDED(type_count, "16384", 0, MANY),
     .help = "Requests that may be queued, held or waiting to retry."},
    {0},
};

/* The sections of a struct policy that lies `start` bytes into its owner. */
#define POLICY_AT(start, member) .offset = (start) + offsetof(struct policy, member)
#define REQUEST_SECTIONS(start) \
    {"preset", .type = &type_preset, .initial = "api", .choices = preset_names, \
     .help = "Starting values for retry.max_retries and backoff."}, \
    {"errors", POLICY_AT(start, errors), .size = sizeof(enum error_form), CHOICE("problem", error_forms), \
     .help = "The form of retryd's own error replies."}, \
    {"retry", POLICY_AT(start, retry), SECTION(retry_options), .help = "What is retried."}, \
    {"backoff", POLICY_AT(start, backoff), SECTION(backoff_options), .help = "The delay before each retry."}, \
    {"timeouts", POLICY_AT(start, timeouts), SECTION(timeout_options), .help = "Time limits."}, \
    {"hedge", POLICY_AT(start, hedge), SECTION(hedge_options), .help = "A second attempt for slow requests."}, \
    {"faults", POLICY_AT(start, faults), SECTION(fault_options), .help = "Injected faults, for a drill. Give one of status, delay and reset."}, \
    {"outbox", POLICY_AT(start, outbox), SECTION(outbox_options), .help = "Delivery that outlives the client. It needs a store."}
#define PROTECTION_SECTIONS(start) \
    {"profile", POLICY_AT(start, profile), CHOICE("auto", profile_names), \
     .help = "A service's own defaults. auto picks by the host's name."}, \
    {"budget", POLICY_AT(start, protection.budget), SECTION(budget_options), .help = "The token bucket that caps retries."}, \
    {"breaker", POLICY_AT(start, protection.breaker), SECTION(breaker_options), .help = "The circuit breaker."}, \
    {"throttle", POLICY_AT(start, protection.throttle), SECTION(throttle_options), .help = "Holding back new requests."}, \
    {"limits", POLICY_AT(start, protection.limits), SECTION(limit_options), .help = "Limits on concurrency and on waiting."}

const struct option_spec policy_options[] = {REQUEST_SECTIONS(0), PROTECTION_SECTIONS(0), {0}};

const struct option_spec route_options[] = {
    {"path_prefix", AT(route_config, path_prefix), .type = &type_path_prefix,
     .help = "Match only paths that start with these bytes."},
    {"methods", AT(route_config, methods), LIST(type_method, ""),
     .help = "Match only these methods."},
    REQUEST_SECTIONS(offsetof(struct route_config, policy)),
    {0},
};

const struct option_spec tls_options[] = {
    {"ca_file", AT(tls_settings, ca_file), .type = &type_file,
     .help = "PEM certificates to trust in place of the system's."},
    {"cert_file", AT(tls_settings, cert_file), .type = &type_file,
     .help = "PEM client certificate, followed by its chain. Needs key_file."},
    {"key_file", AT(tls_settings, key_file), .type = &type_file,
     .help = "PEM private key of cert_file."},
    {"server_name", AT(tls_settings, server_name), .type = &type_server_name,
     .help = "Name for SNI and the certificate, in place of the url's host."},
    {0},
};

const struct option_spec upstream_options[] = {
    {"url", .offset = offsetof(struct upstream_config, urls), LIST(type_url, NULL),
     .help = "Where requests go; several are replicas. Required."},
    {"hosts", AT(upstream_config, hosts), LIST(type_host, ""),
     .help = "Forward requests for these hosts come to this upstream."},
    {"protocol", AT(upstream_config, protocol), CHOICE("auto", protocols),
     .help = "The HTTP version. With auto, only an HTTP/2 request may go on as HTTP/2."},
    {"preserve_host", AT(upstream_config, preserve_host), BOOLEAN("false"),
     .help = "Send the client's Host header in place of the url's host."},
    {"rewrite_location", AT(upstream_config, rewrite_location), BOOLEAN("true"),
     .help = "Turn a Location within the url back toward a mapped listener."},
    {"headers", AT(upstream_config, headers), .shape = SHAPE_FIELDS, .type = &type_field_value,
     .help = "Fields to set on every attempt. An empty value removes the field."},
    {"fallback", AT(upstream_config, fallback_name), .type = &type_name,
     .help = "The upstream that gets a request which this one cannot serve."},
    {"fallback_credentials", AT(upstream_config, fallback_credentials), BOOLEAN("false"),
     .help = "Pass the client's credentials and cookies on to the fallback."},
    {"tls", AT(upstream_config, tls), SECTION(tls_options), .help = "Trust and identity for an https url."},
    {"routes", .shape = SHAPE_SECTION_LIST, .children = route_options,
     .help = "Settings for some requests. The first route that matches applies."},
    REQUEST_SECTIONS(offsetof(struct upstream_config, policy)),
    PROTECTION_SECTIONS(offsetof(struct upstream_config, policy)),
    {0},
};
/* clang-format on */

/* Returns false after the last. */
static bool step(struct policy_key *key)
{
    if (key->option && key->option[1].name) {
        key->option++;
        return true;
    }
    key->section = key->section ? key->section + 1 : policy_options;
    key->option = key->section->children;
    return key->section->name != NULL;
}

/* Each key takes one bit of `written`. A unit test checks that they all fit. */
bool policy_key_next(struct policy_key *key)
{
    do {
        if (!step(key)) {
            return false;
        }
        key->offset = key->section->offset + (key->option ? key->option->offset : 0);
        key->size = key->option ? key->option->size : key->section->size;
    } while (key->size == 0);
    key->bit = key->bit ? key->bit << 1 : 1;
    return true;
}

uint64_t policy_key_bit(size_t offset)
{
    struct policy_key key = {0};
    while (policy_key_next(&key) && key.offset != offset) {
    }
    return key.bit;
}
