/* What invalid files are told. */
#include "fixture.h"

#include <stdlib.h>

#define RETRY(body) "defaults: {retry: {" body "}}"
#define UPSTREAM(body) "upstreams: {a: {url: 'http://a', " body "}}"

/* clang-format off */
static const struct {
    const char *text, *message;
} cases[] = {
    {"defaults:\n  retry:\n    max_retrys: 3\n",
     "3:5: defaults.retry: unknown key \"max_retrys\"; did you mean \"max_retries\"?"},
    {RETRY("retries: 3"), "did you mean \"max_retries\"?"},
    {"Defaults: {}", "1:1: unknown key \"Defaults\"; keys are lower case; did you mean \"defaults\"?"},
    {"retry: {}", "it belongs at defaults.retry"},
    {"defaults: {max_retries: 1}", "it belongs at retry.max_retries"},
    {RETRY("jitter: full"), "it belongs at defaults.backoff.jitter"},
    {"workers: 4", "it belongs at process.workers; the keys here are "},
    {"ca_file: x", "it belongs at upstreams.NAME.tls.ca_file"},
    {UPSTREAM("routes: [{budget: {}}]"), "upstreams.a.routes[0]: unknown key \"budget\"; a route cannot"},
    {"log: {zzzzzz: 1}", "the keys here are level, format, access"},
    {"log.level: info", "nest keys"},
    {"log: {x-a: 1}", "unknown key"},
    {"log: {}\nlog: {}", "2:1: duplicate key \"log\", first set on line 1"},
    {"log: info", "1:6: log: expected keys"},
    {"log:\n  level:info", "2:3: log: put a colon and a space after level"},
    {"log:\n  level = info", "put a colon and a space after level"},
    {"log: {level:info}", "1:7: log: put a colon and a space after level"},
    {"fleet: {url: 'redis://a'}", "the keys here are redis, name"},
    {"log: [a]", "not a list"},
    {"[log]\nlevel = 1", "must be one mapping"},
    {"```yaml\nlog: {}\n```", "remove any ``` line"},
    {"```yaml\nlog: {}\n```", "1:1: line 1 is a Markdown code fence"},
    {"\ufeff```\r\nlog: {}\r\n```\r\n", "line 1 is a Markdown code fence"},
    {"log:\n  level: info\n```\n", "3:1: line 3 is a Markdown code fence"},
    {"log:\n  level: info\n   ```\n", "line 3 is a Markdown code fence"},
    {"~~~yaml\nlog: {}\n~~~", "line 1 is a Markdown code fence"},
    {"log:\n\u00a0\u00a0level: info", "2:1: line 2 holds a no-break"},
    {"log:\n  level: info\u202f# why", "2:10: line 2 holds a no-break"},
    {"# a\u00a0b\nlog: info # c\u00a0d", "2:6: log: expected keys"},
    {"# a\u00a0b\nlog:\n  level:\u00a0info\n  format: text", "line 3 holds a no-break"},
    {"log:\n\u200b level: info", "line 2 holds a no-break or zero-width space"},
    {"upstreams: {url: 'http://a'}", "expected a name for each"},
    {"upstreams: {a: {url: 'ftp://a'}}", "bad value \"ftp://...\": the URL must start"},
    {"- a", "1:1: expected keys"},
    {"log:\n\tlevel: info", "2:1: invalid YAML: found character that cannot start any token; indent with spaces, not tabs"},
    {"log:\n  level: info\n\tformat: text", "not tabs"},
    {"log:\n  level: 'info\n", "from line 2; a quote is not closed"},
    {"upstreams:\n  a:\n    hosts: [*.a]", "quote a value that starts with *"},
    {"admin:\n  address: [::1]:80", "quote"},
    {"log: {}\n# caf\xe9\nadmin: {}", "2:7: invalid trailing UTF-8 octet; save the file"},
    {"log: {}\n---\nlog: {}", "2:1: a second YAML document"},
    {"log: &a {level: *a}", "cycle"},
    {"log: &a {<<: *a}", "cycle"},
    {"log: *a", "1:6: the alias *a has no anchor"},
    {"log: {<<: [a]}", "<< merges a mapping"},
    {"{[a]: b}", "a key must be plain text"},
    {"log: !include x", "tags are not supported"},
    {"fleet: {name: \"a\\0b\"}", "NUL"},
    {"fleet: {name: '${RETRYD_UNSET}'}", "1:15: fleet.name: the environment variable RETRYD_UNSET is not set"},
    {"fleet: {name: '${A:-b}'}", "expected ${NAME}"},
    {"fleet: {name: ' '}", "the value is empty"},
    {"log: {level: warning}", "expected debug, info, warn or error; did you mean \"warn\"?"},
    {"log: {access: maybe}", "expected true or false"},
    {"log: {level: [info]}", "expected a single value, not a list"},
    {"defaults: {preset: databse}", "did you mean \"database\"?"},
    {"defaults: {timeouts: {total: 30}}", "defaults.timeouts.total: bad value \"30\": a duration needs a unit"},
    {"defaults: {timeouts: {total: -1s}}", "negative"},
    {"defaults: {breaker: {window: 0}}", "from 1ms to 8760h"},
    {"defaults: {breaker: {failure_ratio: 80}}", "a percentage needs its %"},
    {"defaults: {backoff: {multiplier: .nan}}", "expected a number"},
    {"defaults: {hedge: {after: p100}}", "percentile"},
    {"defaults: {hedge: {after: 95}}", "needs a unit"},
    {"process: {workers: 0}", "from 1 to 256, or auto"},
    {RETRY("max_retries: 1.5"), "whole number"},
    {RETRY("max_retries: 4294967297"), "from 0 to 1000000"},
    {RETRY("max_retries: "), "the value is missing"},
    {RETRY("conditions: "), "write [] for none"},
    {RETRY("conditions: [503, connect_failure]"), "conditions[1]: bad value"},
    {RETRY("conditions: [timeouts]"), "did you mean \"timeout\"?"},
    {RETRY("conditions: [600]"), "100 to 599"},
    {RETRY("unprocessed_statuses: [reset]"), "expected a status"},
    {RETRY("methods: 'GET, PUT'"), "write a list as [a, b]"},
    {"dns: {servers: [dns.example]}", "expected an IP address"},
    {"forward: {deny: [10.0.0.0/33]}", "0 to 32"},
    {"upstreams: [a]", "expected a name for each"},
    {"upstreams: {a: }", "upstreams.a: an upstream needs a url"},
    {"upstreams: {\"a\\nb\": {}}", "control characters"},
    {"upstreams: {a: {url: a.example}}", "must start with http://"},
    {"upstreams: {a: {url: 'http://a/?q'}}", "query"},
    {UPSTREAM("tls: {cert_file: c}"), "cert_file needs key_file"},
    {UPSTREAM("tls: {key_file: k}"), "key_file needs cert_file"},
    {UPSTREAM("tls: {server_name: 'a:1'}"), "no scheme or port"},
    {UPSTREAM("fallback: 'http://b'"), "fallback: name another upstream, not a url"},
    {UPSTREAM("fallback: b"), "no upstream is named \"b\""},
    {RETRY("rules: {status: 400, body: [], then: retry}"), "rules[0].body: it is empty"},
    {RETRY("rules: {status: 400, header: {}, then: retry}"), "rules[0].header: it is empty"},
    {RETRY("rules: {status: 400, methods: , then: retry}"), "rules[0].methods: it is empty"},
    {RETRY("rules: {status: reset, body: x, then: retry}"), "have no header or body"},
    {RETRY("rules: {status: [500, timeout], header: {A: b}, then: stop}"), "have no header or body"},
    {UPSTREAM("hosts: ['a.*.b']"), "wildcard"},
    {UPSTREAM("hosts: ['http://a']"), "no scheme"},
    {UPSTREAM("routes: [{path_prefix: a}]"), "starts with /"},
    {UPSTREAM("routes: [{path_prefix: '/a b'}]"), "percent-encode"},
    {"upstreams:\n  a: {url: 'http://a', hosts: x}\n  b: {url: 'http://b', hosts: [y, X.]}",
     "3:35: upstreams.b.hosts: \"X.\" already belongs to the upstream \"a\""},
    {"listeners: [{upstream: biling}]\nupstreams: {billing: {url: 'http://a'}}", "did you mean \"billing\"?"},
    {"listeners: [{address: 'localhost:3128'}, {}]", "listeners[1].address: duplicate address"},
    {"listeners: [{address: 'systemd:a'}, {address: 'systemd:a'}]", "duplicate address"},
    {"listeners: [{address: 'systemd:'}]", "systemd:NAME"},
    {"admin: {address: '0.0.0.0:3128', allow_clients: '::/0'}", "taken by listeners[0]"},
    {"listeners: [{address: '0.0.0.0:80'}]", "allow_clients must say"},
    {"admin: {address: '[::]:80'}", "1:18: admin.address: [::]:80 is not a loopback address"},
    {"fleet: {redis: 'rediss://'}", "the host is missing"},
    {"fleet: {redis: 'rediss://a', tls: {cert_file: c}}", "fleet.tls: cert_file needs key_file"},
    {"fleet: {sentinel: {master: m}}", "both a master and addresses"},
    {"fleet: {sentinel: {addresses: a}}", "both a master and addresses"},
    {"fleet: {sentinel: {master: m, addresses: 'a:b'}}", "HOST:PORT"},
    {"fleet: {redis: 'unix:/r', sentinel: {master: m, addresses: a}}", "with sentinel"},
    {"fleet: {sentinel: {master: m, addresses: a, user: u}}", "user needs a password"},
    {"fleet: {sentinel: {master: m, addresses: [a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q]}}", "the limit is 16"},
    {"admin: {control: '127.0.0.1:9'}", "unix:PATH"},
    {"admin: {address: 'unix:/a', control: 'unix:/a'}", "admin.control: duplicate address"},
    {"tracing: {sample: 5}", "a percentage needs its %"},
    {"tracing: {otlp: 'collector:4318'}", "tracing.otlp"},
    {UPSTREAM("faults: {share: 20%}"), "exactly one of status, delay and reset"},
    {UPSTREAM("faults: {status: 503, delay: 1s}"), "exactly one of status, delay and reset"},
    {UPSTREAM("faults: {status: 100}"), "200 to 599"},
    {UPSTREAM("outbox: {mode: always}"), "a.outbox: it needs a store"},
    {UPSTREAM("retry: {idempotency_key: enforce}"), "idempotency_key: it needs a store"},
    {"store: {path: s}\ndefaults: {outbox: {mode: on-request}}\n" UPSTREAM("routes: {retry: {idempotency_key: enforce}}"),
     "routes[0].retry.idempotency_key: idempotency_key: enforce runs a request at most once"},
    {UPSTREAM("outbox: {secret: whsec_a}"), "whsec_ and then base64"},
    {UPSTREAM("outbox: {secret: }"), "secret: the value is missing; give one, write [] for none"},
    {UPSTREAM("outbox: {secret: 'whsec_YQ, whsec_YQ'}"), "write a list as [a, b]"},
    {"fleet: {sentinel: {master: m, addresses: 'a:1,b:2'}}", "one HOST or HOST:PORT, with no scheme; write a list"},
    {"fleet: {sentinel: {master: m, addresses: 'redis://a:1'}}", "with no scheme"},
    {"fleet: {redis: 'redis://a/b'}", "database number"},
    {"fleet: {redis: 'unix:r.sock'}", "unix:/PATH"},
};

static const char *const secrets[] = {
    "fleet: {redis: 'rediss://:hunter2@'}",
    "fleet: {sentinel: {master: m, addresses: ':hunter2@a'}}",
    "tracing: {otlp: 'https://me:hunter2@a'}",
    UPSTREAM("outbox: {secret: hunter2}"),
    UPSTREAM("outbox: {secret: [whsec_hunter2!]}"),
    "fleet: {redis: 'redis://:hunter2@a:x'}",
    "fleet: {redis: 'redis://me:hunter2'}",
    "fleet: {redis: 'redis://:hunter2%@a'}",
    "fleet: {redis: 'hunter2'}",
    "fleet: 'redis://:hunter2@a'",
    "fleet: {password: hunter2}",
    "fleet: {'redis://:hunter2@a'}",
    "upstreams: {a: {url: 'http://me:hunter2@a'}}",
    "upstreams: {'http://me:hunter2@a': {}}",
    "upstreams: {a: {url: 'http://a', hosts: ['me:hunter2@a']}}",
    "upstreams: {a: {url: 'http://a', routes: {path_prefix: '/a?key=hunter2'}}}",
    UPSTREAM("headers: {X-Key=hunter2}"),
    UPSTREAM("fallback: 'http://me:hunter2@b/'"),
    UPSTREAM("fallback: 'me:hunter2@b'"),
    UPSTREAM("fallback: '${SECRET}'"),
    "log: {level: '${SECRET}'}",
    "listeners: {upstream: '${SECRET}'}",
};
/* clang-format on */

static void expect_error(const char *text, const char *message)
{
    ck_assert_msg(!try_load(text), "accepted: %.200s", text);
    ck_assert_msg(strstr(load_error.text, message), "%.200s\n%s", text, load_error.text);
    ck_assert_msg(strspn(load_error.text, "0123456789:") >= strlen("1:1:"), "%s", load_error.text);
}

START_TEST(errors_name_place_and_cause)
{
    expect_error(cases[_i].text, cases[_i].message);
}

START_TEST(errors_keep_secrets)
{
    setenv("SECRET", "hunter2", 1);
    expect_error(secrets[_i], "");
    ck_assert_msg(!strstr(load_error.text, "hunter2"), "%s", load_error.text);
}

START_TEST(errors_in_flags_name_the_flag)
{
    ck_assert(!try_load_with(NULL, (struct config_source){.listen = "0.0.0.0:3128"}));
    ck_assert_str_eq(load_error.text,
                     "--listen: 0.0.0.0:3128 is not a loopback address, so allow_clients must say "
                     "who may connect, as in `listeners: {address: "
                     "\"0.0.0.0:3128\", allow_clients: [10.0.0.0/8]}`; put that in a file and run "
                     "retryd -c FILE");
    ck_assert(!try_load_with(NULL, (struct config_source){.upstream = "ftp://a"}));
    ck_assert(str_starts_with(str_from(load_error.text), STR("--upstream: ")));
}

static void expect_repeated(const char *start, const char *piece, int count, const char *end,
                            const char *message)
{
    char *text = calloc(strlen(start) + strlen(piece) * (size_t)count + strlen(end) + 1, 1);
    char *out = stpcpy(text, start);
    for (int i = 0; i < count; i++) {
        out = stpcpy(out, piece);
    }
    stpcpy(out, end);
    expect_error(text, message);
    free(text);
}

START_TEST(limits_are_refused_by_name)
{
    expect_repeated("", "[", 100000, "", "nested too deeply");
    expect_repeated("fleet: {name: ", "a", 9000, "}", "too long");
    expect_repeated("fleet: {name: ", "a", 256, "}", "1 to 255 bytes");
    expect_repeated("log: {level: ", "\xc3\xa9", 100, "}", "\xc3\xa9...\"");
    expect_repeated("upstreams: {a: {url: [", "'http://a',", 65, "]}}", "too many replicas");
    expect_repeated("listeners: [", "{},", 10001, "]", "the limit is 10000");
}

/* Only the matching function is asked: nothing is sent anywhere. */
START_TEST(the_pod_identity_address_is_denied_by_default)
{
    const struct cidr_list *deny = &load("")->forward.deny;
    struct address address;
    ck_assert(address_from_ip(&address, "fd00:ec2::23", 80) && cidr_list_contains(deny, &address));
    ck_assert(address_from_ip(&address, "fd00:ec2::24", 80) && !cidr_list_contains(deny, &address));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, the_pod_identity_address_is_denied_by_default);
    tcase_add_loop_test(tests, errors_name_place_and_cause, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, errors_keep_secrets, 0, COUNT_OF(secrets));
    tcase_add_test(tests, errors_in_flags_name_the_flag);
    tcase_add_test(tests, limits_are_refused_by_name);
}
