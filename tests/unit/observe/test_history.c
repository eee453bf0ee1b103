/* The admin listener's accounts, and what it makes of them, on a virtual clock. */
#include "../suite.h"
#include "admin/exposition.h"
#include "admin/report.h"
#include "io/loop.h"

#include <jansson.h>

#define STEP_US (LEDGER_STEP_SECONDS * SECOND_US)
#define MARKUP "<b a=\"\\\">\n"

static const struct protection_settings settings = {
    .budget = {.enabled = true, .burst = 100},
    .breaker = {.window_us = SECOND_US},
    .throttle = {.window_us = SECOND_US},
};
static struct loop *loop;
static struct registry *registry;
static struct ledger ledger;

static void set_up(void)
{
    loop = loop_new();
    loop_enter(loop);
    registry = registry_new();
    ledger_init(&ledger, registry, loop_now_us());
}

static void tear_down(void)
{
    ledger_fini(&ledger);
    registry_free(registry);
    loop_free(loop);
}

static void pass_steps(int count)
{
    for (int i = 0; i < count; i++) {
        ledger_collect(&ledger, ledger.now_us + STEP_US);
    }
}

static void count_requests(struct upstream *upstream, enum request_outcome outcome, int count)
{
    for (int i = 0; i < count; i++) {
        tally_attempt(&upstream->tally);
        tally_request(&upstream->tally, outcome, MILLISECOND_US);
    }
    upstream_unpin(upstream);
}

static struct upstream *listed(const char *name)
{
    return registry_pin_listed(registry, name, &settings);
}

static struct upstream *host(int port)
{
    struct origin origin = {.port = (uint16_t)port, .host = "host"};
    return registry_pin_unlisted(registry, &origin, &settings);
}

static struct account *account_of(const char *name)
{
    struct table_entry *entry = table_find(&ledger.by_name, str_from(name));
    return entry != NULL ? CONTAINER_OF(entry, struct account, entry) : NULL;
}

static uint64_t requests_in(const char *name, int age, int count)
{
    struct tally activity = ledger_activity(&ledger, account_of(name), age, count);
    return tally_requests(&activity);
}

static json_t *report(void)
{
    struct evbuffer *out = evbuffer_new();
    json_t *status = NULL;
    if (report_write(&ledger, true, out)) {
        status = json_loadb((char *)evbuffer_pullup(out, -1), evbuffer_get_length(out), 0, NULL);
        ck_assert_ptr_nonnull(status);
    }
    evbuffer_free(out);
    return status;
}

static const char *upstream_text(const json_t *status, size_t index, const char *key)
{
    json_t *upstream = json_array_get(json_object_get(status, "upstreams"), index);
    return json_string_value(json_object_get(upstream, key));
}

static void assert_first_health(const char *health)
{
    json_t *status = report();
    ck_assert_str_eq(upstream_text(status, 0, "health"), health);
    json_decref(status);
}

START_TEST(history_ages_out_and_totals_stay)
{
    count_requests(listed("app"), REQUEST_SUCCESS, 3);
    pass_steps(1);
    ck_assert_uint_eq(requests_in("app", 0, 1), 0);
    ck_assert_uint_eq(requests_in("app", 1, 1), 3);
    pass_steps(LEDGER_STEPS - 2);
    ck_assert_uint_eq(requests_in("app", LEDGER_STEPS - 1, 1), 3);
    pass_steps(1);
    ck_assert_uint_eq(requests_in("app", 0, LEDGER_STEPS), 0);
    ck_assert_uint_eq(account_of("app")->total.attempts, 3);
}

START_TEST(a_process_that_was_suspended_shows_no_old_traffic_as_new)
{
    count_requests(listed("app"), REQUEST_SUCCESS, 3);
    ledger_collect(&ledger, ledger.now_us + STEP_US * 1000);
    ck_assert_uint_eq(requests_in("app", 0, LEDGER_STEPS), 0);
}

START_TEST(hosts_past_the_bound_share_an_account_and_eviction_loses_nothing)
{
    int hosts = REGISTRY_MAX_UNLISTED + 500;
    for (int port = 1; port <= hosts; port++) {
        count_requests(host(port), REQUEST_SUCCESS, 1);
    }
    pass_steps(1);
    ck_assert_uint_eq(ledger.by_name.count, LEDGER_HOSTS + 1);
    ck_assert_uint_eq(account_of(LEDGER_SHARED_NAME)->total.attempts, hosts - LEDGER_HOSTS);
}

START_TEST(a_failing_host_gets_an_account_when_a_healthy_one_would_not)
{
    for (int port = 1; port <= 1000; port++) {
        count_requests(host(port), port <= 500 ? REQUEST_SUCCESS : REQUEST_FAILURE, 1);
    }
    pass_steps(1);
    ck_assert_ptr_null(account_of("http://host:500"));
    ck_assert_ptr_nonnull(account_of("http://host:501"));
    ck_assert_int_eq(ledger.host_count, LEDGER_HOSTS + LEDGER_FAILING_HOSTS);
}

START_TEST(idle_hosts_and_removed_upstreams_lose_their_accounts)
{
    count_requests(host(1), REQUEST_SUCCESS, 1);
    count_requests(listed("app"), REQUEST_SUCCESS, 1);
    pass_steps(LEDGER_IDLE_STEPS + 2);
    ck_assert_ptr_null(account_of("http://host:1"));
    ck_assert_ptr_nonnull(account_of("app"));
    registry_sweep(registry);
    pass_steps(1);
    ck_assert_uint_eq(ledger.by_name.count, 0);
    ck_assert_int_eq(ledger.host_count, 0);
}

START_TEST(trouble_comes_first_and_passes_after_a_minute)
{
    static const char *const healths[] = {"failing", "strained", "ok", "idle"};
    count_requests(listed("idle"), REQUEST_SUCCESS, 0);
    count_requests(listed("ok"), REQUEST_SUCCESS, 100);
    count_requests(listed("strained"), REQUEST_SUCCESS_AFTER_RETRY, 100);
    count_requests(listed("failing"), REQUEST_FAILURE, 100);
    pass_steps(12);
    json_t *status = report();
    for (size_t i = 0; i < COUNT_OF(healths); i++) {
        ck_assert_str_eq(upstream_text(status, i, "name"), healths[i]);
        ck_assert_str_eq(upstream_text(status, i, "health"), healths[i]);
    }
    json_decref(status);
    pass_steps(1);
    assert_first_health("idle");
}

static const struct {
    enum request_outcome outcome;
    int count; /* beside 100 plain successes */
    const char *health;
} mixes[] = {
    {REQUEST_FAILURE, 1, "ok"},
    {REQUEST_FAILURE, 2, "strained"},
    {REQUEST_REJECTED, 12, "failing"},
    {REQUEST_SUCCESS_AFTER_RETRY, 5, "ok"},
    {REQUEST_SUCCESS_AFTER_RETRY, 6, "strained"},
    {REQUEST_CANCELLED, 100, "ok"},
    {REQUEST_CANCELLED, 101, "strained"},
};

START_TEST(health_follows_the_share_of_each_outcome)
{
    count_requests(listed("app"), REQUEST_SUCCESS, 100);
    count_requests(listed("app"), mixes[_i].outcome, mixes[_i].count);
    pass_steps(1);
    assert_first_health(mixes[_i].health);
}

START_TEST(a_half_open_breaker_is_failing_only_while_it_is_in_use)
{
    count_requests(listed("app"), REQUEST_SUCCESS, 1);
    pass_steps(1);
    account_of("app")->view.breaker = BREAKER_HALF_OPEN;
    assert_first_health("failing");
    pass_steps(12);
    account_of("app")->view.breaker = BREAKER_HALF_OPEN;
    assert_first_health("strained");
}

START_TEST(a_name_stays_one_label_value)
{
    static const char wanted[] = "retryd_attempts_total{upstream=\"<b a=\\\"\\\\\\\">\\n\"} 2\n";
    count_requests(listed(MARKUP), REQUEST_SUCCESS, 2);
    pass_steps(1);
    struct evbuffer *out = evbuffer_new();
    ck_assert(exposition_write(&ledger, out));
    ck_assert_int_ge(evbuffer_search(out, wanted, strlen(wanted), NULL).pos, 0);
    evbuffer_free(out);
}

START_TEST(stale_resends_are_exported_for_each_upstream)
{
    static const char wanted[] = "retryd_stale_resends_total{upstream=\"app\"} 2\n";
    for (int i = 0; i < 2; i++) {
        struct upstream *upstream = listed("app");
        tally_resend(&upstream->tally);
        upstream_unpin(upstream);
        pass_steps(1);
    }
    struct evbuffer *out = evbuffer_new();
    ck_assert(exposition_write(&ledger, out));
    ck_assert_int_ge(evbuffer_search(out, wanted, strlen(wanted), NULL).pos, 0);
    evbuffer_free(out);
}

static int allocations_left;

static void *failing_malloc(size_t size)
{
    return allocations_left-- == 0 ? NULL : malloc(size);
}

START_TEST(a_report_is_whole_or_absent_whichever_allocation_fails)
{
    struct upstream *upstream = listed("app");
    tally_retry(&upstream->tally, 503);
    tally_stop(&upstream->tally, "app", STOP_BUDGET, 503);
    count_requests(upstream, REQUEST_FAILURE, 1);
    pass_steps(1);
    for (int failing = 0; allocations_left <= 0; failing++) {
        struct evbuffer *out = evbuffer_new();
        allocations_left = failing;
        json_set_alloc_funcs(failing_malloc, free);
        bool written = report_write(&ledger, true, out);
        json_set_alloc_funcs(malloc, free);
        ck_assert_msg(written == (allocations_left >= 0), "allocation %d", failing);
        evbuffer_free(out);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, history_ages_out_and_totals_stay);
    tcase_add_test(tests, a_process_that_was_suspended_shows_no_old_traffic_as_new);
    tcase_add_test(tests, hosts_past_the_bound_share_an_account_and_eviction_loses_nothing);
    tcase_add_test(tests, a_failing_host_gets_an_account_when_a_healthy_one_would_not);
    tcase_add_test(tests, idle_hosts_and_removed_upstreams_lose_their_accounts);
    tcase_add_test(tests, trouble_comes_first_and_passes_after_a_minute);
    tcase_add_loop_test(tests, health_follows_the_share_of_each_outcome, 0, COUNT_OF(mixes));
    tcase_add_test(tests, a_half_open_breaker_is_failing_only_while_it_is_in_use);
    tcase_add_test(tests, a_name_stays_one_label_value);
    tcase_add_test(tests, stale_resends_are_exported_for_each_upstream);
    tcase_add_test(tests, a_report_is_whole_or_absent_whichever_allocation_fails);
}
