/* What valid files mean. */
#include "fixture.h"

#include "config/options.h"

#include <stdlib.h>

static const char *const empty_files[] = {
    NULL,
    "",
    "# nothing\n",
    "---\n...\n",
    "{}",
    "\xef\xbb\xbf",
    "listeners:\nadmin:\nupstreams: []\ndefaults: {retry: ~}\nlog: {}\n---\n"};

START_TEST(nothing_means_the_defaults)
{
    const struct config *config = load(empty_files[_i]);
    ck_assert_uint_eq(config->listener_count, 1);
    ck_assert_str_eq(config->listeners[0].name, "127.0.0.1:3128");
    ck_assert(!config->listeners[0].upstream && !config->admin.name && !config->fleet.enabled);
    ck_assert_int_eq(config->defaults.retry.max_retries, 5);
    ck_assert_uint_eq(config->defaults.retry.methods.count, 7);
    ck_assert(outcome_set_has(&config->defaults.retry.conditions, 529));
    ck_assert(!outcome_set_has(&config->defaults.retry.conditions, 500));
    ck_assert_int_eq(config->defaults.timeouts.total_us, 900 * SECOND_US);
    ck_assert_int_eq(config->process.replay_disk, 1 << 30);
    ck_assert(config->forward.allow_unlisted && config->log.level == LEVEL_INFO);
}

static const char *const automatic_files[] = {
    "",
    "defaults: {budget: {ratio: auto}, breaker: {open: Auto}, limits: {max_concurrent: AUTO},\n"
    "           timeouts: {attempt: auto}, hedge: {after: auto}}",
};

START_TEST(what_needs_no_tuning_is_auto)
{
    const struct policy *policy = &load(automatic_files[_i])->defaults;
    const struct protection_settings *protection = &policy->protection;
    ck_assert(protection->budget.ratio == AUTO && protection->limits.max_concurrent == AUTO);
    ck_assert(protection->breaker.open_us == AUTO && protection->breaker.max_open_us == AUTO);
    ck_assert(policy->timeouts.attempt_us == AUTO && policy->hedge.after_us == AUTO);
    ck_assert(protection->throttle.hold && !protection->throttle.enabled);
    ck_assert_int_eq(policy->retry.hold_head_us, 250 * MILLISECOND_US);
}

START_TEST(no_number_can_be_taken_for_auto)
{
    ck_assert_ptr_null(try_load("defaults: {budget: {ratio: -1}}"));
    ck_assert_ptr_null(try_load("defaults: {limits: {max_concurrent: -1}}"));
    ck_assert_ptr_null(try_load("defaults: {timeouts: {attempt: -1us}}"));
}

START_TEST(values_have_many_spellings)
{
    const struct config *config = load(
        "defaults:\r\n"
        "  retry: {max_retries: '7', methods: post, conditions: [5XX, Reset], resume: OFF}  \r\n"
        "  backoff: {jitter: Equal, base: !!str 1.5S}\r\n"
        "  timeouts: {total: 0, idle: off, pool_idle: 0}\r\n"
        "  hedge: {after: P99.9}\r\n"
        "process: {workers: Auto}\r\n"
        "dns: {servers: [127.0.0.1, '[::1]:5353']}\r\n");
    const struct policy *policy = &config->defaults;
    ck_assert(policy->retry.max_retries == 7 && !policy->retry.resume);
    ck_assert(str_equal(policy->retry.methods.items[0], STR("POST")));
    ck_assert(outcome_set_has(&policy->retry.conditions, 599));
    ck_assert(outcome_set_has(&policy->retry.conditions, OUTCOME_RESET));
    ck_assert(!outcome_set_has(&policy->retry.conditions, 429));
    ck_assert(policy->backoff.jitter == JITTER_EQUAL && policy->backoff.base_us == 1500000);
    ck_assert(policy->timeouts.total_us == NEVER_US && policy->timeouts.idle_us == NEVER_US);
    ck_assert_int_eq(policy->timeouts.pool_idle_us, 0);
    ck_assert_double_eq_tol(policy->hedge.percentile, 0.999, 1e-9);
    ck_assert_int_eq(config->process.workers, 0);
    ck_assert_int_eq(ntohs(config->dns_servers.items[0].v4.sin_port), 53);
    ck_assert_int_eq(ntohs(config->dns_servers.items[1].v6.sin6_port), 5353);
}

START_TEST(levels_merge_key_by_key_and_explicit_keys_beat_presets)
{
    const struct config *config = load("upstreams:\n"
                                       "  a:\n"
                                       "    routes:\n"
                                       "      - {preset: external, hedge: {after: 1s}}\n"
                                       "      - {retry: {methods: []}}\n"
                                       "    backoff: {max: 7s}\n"
                                       "    preset: queue\n"
                                       "    url: http://a\n"
                                       "  b: {url: 'http://b'}\n"
                                       "defaults:\n"
                                       "  retry: {max_retries: 2}\n"
                                       "  hedge: {after: p95}\n"
                                       "  preset: database\n");
    const struct upstream_config *a = &config->upstreams[0];
    const struct policy *first = &a->routes[0].policy;
    ck_assert_int_eq(config->upstreams[1].policy.backoff.base_us, 50000);
    ck_assert(a->policy.backoff.base_us == 200000 && a->policy.backoff.max_us == 7 * SECOND_US);
    ck_assert(first->backoff.base_us == SECOND_US && first->backoff.max_us == 7 * SECOND_US);
    ck_assert(a->policy.retry.max_retries == 2 && first->retry.max_retries == 2);
    ck_assert(first->hedge.after_us == SECOND_US && first->hedge.percentile == 0);
    ck_assert_ptr_eq(first->retry.methods.items, config->defaults.retry.methods.items);
    ck_assert_int_eq(a->routes[1].policy.backoff.jitter, JITTER_DECORRELATED);
    ck_assert_uint_eq(a->routes[1].policy.retry.methods.count, 0);
}

START_TEST(own_keys_beat_merged_ones_and_earlier_merges_beat_later)
{
    const struct config *config = load("x-a: &a {base: 1s, max: 1s}\n"
                                       "x-b: &b {<<: *a, max: 2s}\n"
                                       "x-c: &c {max: 3s, multiplier: 3}\n"
                                       "defaults: {backoff: {base: 4ms, <<: [*b, *c]}}\n");
    const struct backoff_settings *backoff = &config->defaults.backoff;
    ck_assert(backoff->base_us == 4000 && backoff->max_us == 2 * SECOND_US);
    ck_assert_double_eq(backoff->multiplier, 3);
}

START_TEST(the_environment_is_read_once)
{
    setenv("PORT", "81", 1);
    setenv("INNER", "${PORT}\n", 1);
    const struct config *config = load("listeners: {address: '127.0.0.1:${PORT}${PORT}'}\n"
                                       "fleet: {name: '$a $${PORT} ${INNER}'}\n");
    ck_assert_str_eq(config->listeners[0].name, "127.0.0.1:8181");
    ck_assert_str_eq(config->fleet.name, "$a ${PORT} ${PORT}");
}

START_TEST(upstreams_and_listeners)
{
    const struct config *config =
        load("listeners:\n"
             "  - {address: 'SystemD:Web', upstream: 'caf\xc3\xa9 <b>'}\n"
             "  - {address: '0.0.0.0:80', allow_clients: 10.0.0.0/8}\n"
             "  - {address: 'unix:/run/x.sock'}\n"
             "upstreams:\n"
             "  caf\xc3\xa9 <b>:\n"
             "    url: ['HTTPS://A.example/v1//', 'unix:/run/a.sock']\n"
             "    tls: {ca_file: ca.pem, cert_file: /c, key_file: /k, server_name: Api}\n");
    const struct upstream_config *upstream = config->listeners[0].upstream;
    ck_assert_ptr_eq(upstream, &config->upstreams[0]);
    ck_assert_str_eq(config->listeners[0].name, "systemd:Web");
    ck_assert_str_eq(config->listeners[0].systemd_name, "Web");
    ck_assert_uint_eq(config->listeners[0].allow_clients.count, 2);
    ck_assert_uint_eq(config->listeners[1].allow_clients.count, 1);
    ck_assert(upstream->url_count == 2 && str_equal(upstream->urls[0].path, STR("/v1")));
    ck_assert_str_eq(upstream->tls.ca_file, "/proc/self/fd/ca.pem");
    ck_assert_str_eq(upstream->tls.cert_file, "/c");
    ck_assert_str_eq(upstream->tls.server_name, "api");
}

static const char *const overridden_files[] = {NULL,
                                               "listeners: [{address: 'systemd:x'}]\n"
                                               "admin: {address: '127.0.0.1:9'}\n"
                                               "upstreams: {default: {url: 'http://file'}}\n"};

START_TEST(flags_win_over_the_file)
{
    struct config_source flags = {
        .listen = "localhost:1", .admin = "[::1]:2", .upstream = "http://flag/${X}"};
    const struct config *config = try_load_with(overridden_files[_i], flags);
    ck_assert_msg(config, "%s", load_error.text);
    ck_assert_str_eq(config->listeners[0].name, "127.0.0.1:1");
    ck_assert_ptr_null(config->listeners[0].systemd_name);
    ck_assert_str_eq(config->admin.name, "[::1]:2");
    ck_assert_uint_eq(config->upstream_count, 1);
    ck_assert_str_eq(config->listeners[0].upstream->name, "default");
    ck_assert_str_eq(config->listeners[0].upstream->urls[0].origin.host, "flag");
}

static const struct {
    const char *url, *host, *user, *password;
    int port, database;
} redis_urls[] = {
    {"redis://cache", "cache", NULL, NULL, 6379, 0},
    {"REDIS://me:p%40ss/w@rd@[::1]:7/3", "::1", "me", "p@ss/w@rd", 7, 3},
    {"redis://:secret@cache/", "cache", NULL, "secret", 6379, 0},
    {"redis://secret@cache", "cache", NULL, "secret", 6379, 0},
    {"unix:/run/redis@1.sock", "/run/redis@1.sock", NULL, NULL, 0, 0},
    {"unix://me:secret@/run/r.sock?db=2", "/run/r.sock", "me", "secret", 0, 2},
};

START_TEST(redis_urls_are_taken_apart)
{
    struct error text;
    error_set(&text, "fleet: {redis: '%s'}", redis_urls[_i].url);
    const struct fleet_settings *fleet = &load(text.text)->fleet;
    ck_assert(fleet->enabled);
    ck_assert_str_eq(fleet->server.host, redis_urls[_i].host);
    ck_assert_int_eq(fleet->server.port, redis_urls[_i].port);
    ck_assert_pstr_eq(fleet->user, redis_urls[_i].user);
    ck_assert_pstr_eq(fleet->password, redis_urls[_i].password);
    ck_assert_int_eq(fleet->database, redis_urls[_i].database);
}

static bool denies(const struct config *config, const char *ip)
{
    struct address address;
    ck_assert_msg(address_from_ip(&address, ip, 80), "%s", ip);
    return cidr_list_contains(&config->forward.deny, &address);
}

/* Only the matching function is asked: nothing is sent anywhere. */
START_TEST(the_default_deny_ranges_hold_in_every_spelling)
{
    const char *denied[] = {"169.254.169.254",
                            "2852039166",
                            "0xa9fea9fe",
                            "0251.0376.0251.0376",
                            "169.254.43518",
                            "169.16689662",
                            "::ffff:169.254.169.254",
                            "::FFFF:a9fe:a9fe",
                            "169.254.0.0",
                            "fe80::1",
                            "febf:ffff::",
                            "fd00:ec2::254",
                            "fd00:ec2::23",
                            "FD00:0EC2:0:0:0:0:0:0254"};
    const char *allowed[] = {"169.253.255.255", "169.255.0.0", "fec0::", "fd00:ec2::255", "::1"};
    const struct config *config = load("");
    for (size_t i = 0; i < COUNT_OF(denied); i++) {
        ck_assert_msg(denies(config, denied[i]), "%s", denied[i]);
    }
    for (size_t i = 0; i < COUNT_OF(allowed); i++) {
        ck_assert_msg(!denies(config, allowed[i]), "%s", allowed[i]);
    }
}

START_TEST(only_workers_and_fleet_need_a_restart)
{
    struct error keys;
    load("fleet: {redis: 'redis://a'}");
    struct config *running = keep_loaded();
    ck_assert(!config_needs_restart(
        running, load("{fleet: {redis: 'redis://a'}, process: {max_head: 1MiB}}"), &keys));
    ck_assert(
        config_needs_restart(running, load("{fleet: {name: b}, process: {workers: 2}}"), &keys));
    ck_assert_str_eq(keys.text, "fleet.redis, fleet.name, process.workers");
    config_free(running);
}

START_TEST(a_change_inside_a_section_needs_a_restart)
{
    struct error keys;
    const char *text = "fleet: {sentinel: {master: m, addresses: [a, 'b:1']}, tls: {ca_file: c}}";
    load(text);
    struct config *running = keep_loaded();
    ck_assert(running->fleet.enabled);
    ck_assert_int_eq(running->fleet.sentinel.addresses.items[0].port, 26379);
    ck_assert(!config_needs_restart(running, load(text), &keys));
    text = "{fleet: {sentinel: {master: m, addresses: [a, 'b:2']}}, store: {path: s}}";
    ck_assert(config_needs_restart(running, load(text), &keys));
    ck_assert_str_eq(keys.text, "fleet.sentinel, store.path");
    config_free(running);
}

START_TEST(a_fault_replaces_the_kind_that_it_inherits)
{
    const struct upstream_config *upstream =
        load("upstreams: {a: {url: 'http://a', faults: {share: 20%, status: 503}, routes: "
             "[{faults: {delay: 1s}}, {faults: {share: 1}}, {faults: {share: 0}}]}}")
            ->upstreams;
    const struct fault_settings *delayed = &upstream->routes[0].policy.faults;
    ck_assert(delayed->status == 0 && delayed->delay_us == SECOND_US && delayed->share == 0.2);
    ck_assert_int_eq(upstream->routes[1].policy.faults.status, 503);
    ck_assert(!faults_are_on(&upstream->routes[2].policy.faults));
}

START_TEST(a_secret_is_padded_and_false_is_off)
{
    const struct outbox_settings *outbox =
        &load("defaults: {outbox: {mode: false, secret: [whsec_YQ, whsec_YWI=]}}")->defaults.outbox;
    ck_assert_int_eq(outbox->mode, OUTBOX_OFF);
    ck_assert(str_equal(outbox->secrets.items[0], STR("YQ==")));
    ck_assert(str_equal(outbox->secrets.items[1], STR("YWI=")));
}

START_TEST(a_relative_control_socket_is_beside_the_file)
{
    ck_assert_str_eq(load("admin: {control: 'unix:c'}")->admin.control, "unix:/proc/self/fd/c");
    ck_assert_str_eq(load("admin: {control: 'UNIX:/run/c'}")->admin.control, "unix:/run/c");
}

START_TEST(each_key_of_a_policy_has_a_bit)
{
    for (struct policy_key key = {0}; policy_key_next(&key);) {
        ck_assert(key.bit != 0 && key.bit != UINT64_C(1) << 63);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, a_change_inside_a_section_needs_a_restart);
    tcase_add_test(tests, a_fault_replaces_the_kind_that_it_inherits);
    tcase_add_test(tests, a_secret_is_padded_and_false_is_off);
    tcase_add_test(tests, a_relative_control_socket_is_beside_the_file);
    tcase_add_test(tests, each_key_of_a_policy_has_a_bit);
    tcase_add_loop_test(tests, nothing_means_the_defaults, 0, COUNT_OF(empty_files));
    tcase_add_loop_test(tests, what_needs_no_tuning_is_auto, 0, COUNT_OF(automatic_files));
    tcase_add_test(tests, no_number_can_be_taken_for_auto);
    tcase_add_test(tests, values_have_many_spellings);
    tcase_add_test(tests, levels_merge_key_by_key_and_explicit_keys_beat_presets);
    tcase_add_test(tests, own_keys_beat_merged_ones_and_earlier_merges_beat_later);
    tcase_add_test(tests, the_environment_is_read_once);
    tcase_add_test(tests, upstreams_and_listeners);
    tcase_add_loop_test(tests, flags_win_over_the_file, 0, COUNT_OF(overridden_files));
    tcase_add_loop_test(tests, redis_urls_are_taken_apart, 0, COUNT_OF(redis_urls));
    tcase_add_test(tests, the_default_deny_ranges_hold_in_every_spelling);
    tcase_add_test(tests, only_workers_and_fleet_need_a_restart);
}
