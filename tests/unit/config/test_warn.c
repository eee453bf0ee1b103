/* Warnings about settings that defeat each other. */
#include "fixture.h"

#include <stdlib.h>

#define UPSTREAM(body) "upstreams: {a: {url: 'http://a', " body "}}"
#define TENANTS(a, b) "upstreams: {a: {url: 'http://gw/a', " a "}, b: {url: 'http://gw/b', " b "}}"

/* clang-format off */
static const struct {
    const char *text, *warning; /* the only one, or NULL for none */
} cases[] = {
    {"", NULL},
    {"defaults: {preset: database}", NULL},
    {"defaults: {preset: queue}", NULL},
    {"defaults: {preset: external, timeouts: {total: off}}", NULL},
    {"defaults: {timeouts: {attempt: off, connect: off}}", NULL},
    {"defaults: {timeouts: {total: 30s}}", NULL},
    {"defaults: {breaker: {open: 10s}}", NULL},
    {"defaults: {budget: {enabled: false, burst: 0}}", NULL},
    {UPSTREAM("routes: [{path_prefix: /a/b}, {path_prefix: /a, methods: GET}, {path_prefix: /a}]"), NULL},
    {"defaults: {preset: external}", "unreachable"},
    {"defaults: {backoff: {base: 1s, jitter: none}, timeouts: {total: 7s, attempt: 1s}}",
     "timeouts.total (7s), leaves time for 2 of the 5 retries"},
    {"defaults: {timeouts: {attempt: 60s, total: 30s}}\n" UPSTREAM("routes: [{}]"), "defaults: timeouts.attempt (1m)"},
    {"defaults: {timeouts: {connect: 16m}}", "timeouts.connect"},
    {UPSTREAM("backoff: {base: 2s, max: 1s}"), "upstreams.a: backoff.base (2s)"},
    {"defaults: {breaker: {open: 1m}}", "breaker.open"},
    {"defaults: {hedge: {after: 60s}, timeouts: {attempt: 60s}}", "no hedge starts"},
    {"defaults: {hedge: {after: 15m}}", "timeouts.total (15m), so no hedge starts"},
    {UPSTREAM("faults: {share: 20%, status: 503}"), "a: faults are on: 20% of attempts get a 503"},
    {UPSTREAM("routes: {faults: {delay: 2s}}"), "routes[0]: faults are on: 100% of attempts get a delay of 2s"},
    {UPSTREAM("faults: {share: 0, reset: true}"), NULL},
    {"store: {path: s}\n" UPSTREAM("outbox: {mode: always, base: 2h}"), "outbox.base (2h)"},
    {"store: {path: s}\n" UPSTREAM("outbox: {mode: always, secret: whsec_YQ}"), NULL},
    {"store: {path: s}\ndefaults: {outbox: {mode: always, secret: whsec_YQ}}", "shares one outbox.secret"},
    {"fleet: {redis: 'redis://a', tls: {ca_file: c}}", "not rediss://"},
    {"tracing: {otlp: 'http://a', tls: {ca_file: c}}", "tracing: tls has no effect"},
    {"tracing: {otlp: 'https://a:4318', tls: {ca_file: c}}", NULL},
    {"tracing: {sample: 1%}", "nothing is traced"},
    {"tracing:", NULL},
    {"tracing: {otlp: 'http://a:4317'}", "only gRPC"},
    {"defaults: {budget: {burst: 0}}", "budget.burst"},
    {"defaults: {budget: {ratio: 0, min_per_second: 0}}", "never refills"},
    {"defaults: {budget: {ratio: 10}}", "did you mean 10%?"},
    {"defaults: {limits: {max_waiting: 0}}", "max_waiting"},
    {"defaults: {retry: {unprocessed_statuses: 5xx}}", "may run twice"},
    {"defaults: {retry: {unprocessed_statuses: 200}}", "retry.unprocessed_statuses has 200"},
    {"defaults: {retry: {conditions: [reset, 204]}}", "retry.conditions has 204"},
    {UPSTREAM("retry: {rules: {status: 200, then: unprocessed}}, routes: [{}]"), "a: retry.rules has 200"},
    {UPSTREAM("retry: {rules: [{status: 200, body: busy, then: retry}, {status: 2xx, then: stop}]}"), NULL},
    {UPSTREAM("profile: stripe, breaker: {max_open: 50ms}, routes: [{}]"), "a: breaker.open (100ms)"},
    {"defaults: {profile: stripe, breaker: {max_open: 500ms}}\n" UPSTREAM(""), NULL},
    {"upstreams: {a: {url: 'https://api.github.com', timeouts: {total: 1s, connect: 1s}}}", "about 0 of the 5"},
    {UPSTREAM("headers: {A: , Authorization: 'Bearer ${EMPTY}'}"), "a: headers uses ${EMPTY}, which is empty"},
    {UPSTREAM("headers: {A: '', B: '$${EMPTY} ${FULL}'}"), NULL},
    {TENANTS("headers: {K: v}", ""), "upstreams.b: forward requests for http://gw:80 all go to the upstream \"a\""},
    {TENANTS("", "headers: {K: v}"), "upstreams.b: forward requests"},
    {TENANTS("", ""), NULL},
    {"listeners: {upstream: b}\n" TENANTS("headers: {K: v}", ""), NULL},
    {"defaults: {retry: {max_body: 2GiB}}\n" UPSTREAM(""), "retry.max_body (2GiB)"},
    {UPSTREAM("routes: [{retry: {methods: post}}]"), "upstreams.a.routes[0]: retry.methods has POST"},
    {UPSTREAM("routes: [{path_prefix: /a}, {path_prefix: /ab, methods: GET}]"), "routes[1]: the route is unreachable"},
    {UPSTREAM("routes: [{methods: GET}, {methods: PUT}, {methods: [GET, PUT]}]"), "routes[2]"},
    {UPSTREAM("routes: [{path_prefix: '/a/*'}]"), "no wildcard"},
    {UPSTREAM("tls: {ca_file: ca.pem}"), "tls has no effect"},
    {"upstreams: {a: {url: ['http://a', 'https://b']}}", "unencrypted"},
    {"listeners: {upstream: a}\nupstreams: {a: {url: 'http://localhost:3128'}}", "loops"},
    {"listeners: {allow_clients: []}", "every client is refused"},
    {"fleet: {name: a}", "fleet: name has no effect"},
    {"fleet: {redis: 'redis://a'}\ndefaults: {budget: {enabled: false}}", "no budget to share"},
    {"fleet: {redis: 'redis://a'}\ndefaults: {budget: {enabled: false}}\n" UPSTREAM("budget: {enabled: true}"), NULL},
    {"fleet: {redis: 'redis://a'}\nforward: {unlisted: deny}\n" UPSTREAM("budget: {enabled: false}"), "no budget to share"},
    {"forward: {unlisted: deny}", "every request is refused"},
};
/* clang-format on */

static void on_warning(const char *line, void *context)
{
    struct error *only = context;
    ck_assert_msg(only->text[0] == '\0', "%s, and then %s", only->text, line);
    error_set(only, "%s", line);
}

START_TEST(each_fault_is_reported_once)
{
    struct error only = {""};
    setenv("EMPTY", "", 1);
    setenv("FULL", "key", 1);
    config_warn(load(cases[_i].text), on_warning, &only);
    if (cases[_i].warning) {
        ck_assert_msg(strstr(only.text, cases[_i].warning), "%s\n%s", cases[_i].text, only.text);
    } else {
        ck_assert_str_eq(only.text, "");
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_fault_is_reported_once, 0, COUNT_OF(cases));
}
