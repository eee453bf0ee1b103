/* The admin listener's series, and what it makes of them, on a virtual clock. */
#include "admin/exposition.h"
#include "fixture.h"

#define MARKUP "<b a=\"\\\">\n"

static uint64_t requests_in(const char *name, int age, int count)
{
    const struct recent *recent = series_of(name)->recent;
    uint64_t sum = 0;
    for (int i = age; recent != NULL && i < age + count && i <= history.step; i++) {
        sum += recent_point(recent, history.step - i).requests;
    }
    return sum;
}

START_TEST(history_ages_out_and_totals_stay)
{
    count_requests(listed("app"), REQUEST_SUCCESS, 3);
    pass_steps(1);
    ck_assert_uint_eq(requests_in("app", 0, 1), 0);
    ck_assert_uint_eq(requests_in("app", 1, 1), 3);
    pass_steps(RECENT_STEPS - 2);
    ck_assert_uint_eq(requests_in("app", RECENT_STEPS - 1, 1), 3);
    pass_steps(1);
    ck_assert_uint_eq(requests_in("app", 0, RECENT_STEPS), 0);
    ck_assert_uint_eq(series_of("app")->total.attempts, 3);
}

START_TEST(the_last_minute_is_right_when_the_totals_pass_32_bits)
{
    struct tally total = {.attempts = UINT32_MAX - 5};
    struct recent *recent = recent_new(&total);
    for (int64_t step = 0; step < 20; step++) {
        recent_advance(recent, step - 1, step, &total);
        struct tally latest = {.attempts = 1, .ended_attempts = 1};
        tally_retry(&latest, step < 10 ? 503 : 429);
        tally_request(&latest, REQUEST_REJECTED, step < 5 ? SECOND_US : MILLISECOND_US);
        tally_merge(&total, &latest);
        recent_update(recent, step, &total, &latest);
        ck_assert_uint_eq(recent_minute(recent, step, &total).attempts, time_min(step + 1, 13));
    }
    struct tally minute = recent_minute(recent, 19, &total);
    ck_assert(minute.reasons[0] == 503 && minute.retries[0] == 3);
    ck_assert(minute.reasons[1] == 429 && minute.retries[1] == 10);
    ck_assert_int_le(tally_p99_us(&minute), MILLISECOND_US);
    struct point point = recent_point(recent, 4);
    ck_assert(point.attempts == 1 && point.retries == 1 && point.failed == 1);
    ck_assert_uint_eq(point.p99_us, SECOND_US);
    free(recent);
}

START_TEST(an_idle_upstream_keeps_only_its_totals)
{
    count_requests(listed("app"), REQUEST_SUCCESS, 3);
    pass_steps(RECENT_STEPS);
    ck_assert_ptr_null(series_of("app")->recent);
    count_requests(listed("app"), REQUEST_SUCCESS, 2);
    pass_steps(1);
    ck_assert_uint_eq(requests_in("app", 0, RECENT_STEPS), 2);
    ck_assert_uint_eq(series_of("app")->total.attempts, 5);
}

START_TEST(a_scrape_outlives_the_upstreams_that_it_lists)
{
    count_requests(listed("first"), REQUEST_SUCCESS, 1);
    count_requests(listed("second"), REQUEST_SUCCESS, 1);
    pass_steps(1);
    struct evbuffer *out = evbuffer_new();
    struct scrape *scrape = status_start(&history, true, NULL, out);
    ck_assert_int_eq(scrape_write(scrape, out, evbuffer_get_length(out) + 1), SCRAPE_UNFINISHED);
    registry_sweep(registry);
    count_requests(listed("new"), REQUEST_SUCCESS, 1);
    pass_steps(1);
    ck_assert_ptr_null(series_of("second"));
    ck_assert(finish(scrape, out));
    json_t *status = parse_and_free(out);
    ck_assert_uint_eq(json_array_size(json_object_get(status, "upstreams")), 2);
    ck_assert_str_eq(upstream_text(status, 1, "name"), "second");
    json_decref(status);
}

START_TEST(a_process_that_was_suspended_shows_no_old_traffic_as_new)
{
    count_requests(listed("app"), REQUEST_SUCCESS, 3);
    history_collect(&history, history.now_us + STEP_US * 1000);
    ck_assert_uint_eq(requests_in("app", 0, RECENT_STEPS), 0);
}

START_TEST(hosts_past_the_bound_share_a_series_and_eviction_loses_nothing)
{
    int hosts = REGISTRY_MAX_UNLISTED + 500;
    for (int port = 1; port <= hosts; port++) {
        count_requests(host(port), REQUEST_SUCCESS, 1);
    }
    pass_steps(1);
    ck_assert_uint_eq(history.by_name.count, HISTORY_HOSTS + 1);
    ck_assert_uint_eq(series_of(HISTORY_SHARED_NAME)->total.attempts, hosts - HISTORY_HOSTS);
}

START_TEST(a_failing_host_gets_a_series_when_a_healthy_one_would_not)
{
    for (int port = 1; port <= 1000; port++) {
        count_requests(host(port), port <= 500 ? REQUEST_SUCCESS : REQUEST_FAILURE, 1);
    }
    pass_steps(1);
    ck_assert_ptr_null(series_of("http://host:500"));
    ck_assert_ptr_nonnull(series_of("http://host:501"));
    ck_assert_int_eq(history.host_count, HISTORY_HOSTS + HISTORY_FAILING_HOSTS);
}

START_TEST(idle_hosts_and_removed_upstreams_lose_their_series)
{
    count_requests(host(1), REQUEST_SUCCESS, 1);
    count_requests(listed("app"), REQUEST_SUCCESS, 1);
    pass_steps(HISTORY_IDLE_STEPS + 2);
    ck_assert_ptr_null(series_of("http://host:1"));
    ck_assert_ptr_nonnull(series_of("app"));
    registry_sweep(registry);
    pass_steps(1);
    ck_assert_uint_eq(history.by_name.count, 0);
    ck_assert_int_eq(history.host_count, 0);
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
    struct upstream *upstream = listed("app");
    upstream->protection.whole.scope->breaker.state = BREAKER_HALF_OPEN;
    count_requests(upstream, REQUEST_SUCCESS, 1);
    pass_steps(1);
    assert_first_health("failing");
    pass_steps(12);
    assert_first_health("strained");
}

static struct upstream *with_a_route_shut_out(void)
{
    struct upstream *upstream = listed("app");
    struct scope_table *scopes = &upstream->protection.scopes;
    struct scope *route = scope_acquire(scopes, SCOPE_ROUTE, 4);
    route->breaker.state = BREAKER_HALF_OPEN;
    scope_note(scopes, route, BREAKER_CLOSED);
    scope_release(scopes, route, history.now_us);
    return upstream;
}

START_TEST(a_route_that_is_shut_out_is_no_outage_while_the_rest_succeeds)
{
    struct upstream *upstream = with_a_route_shut_out();
    upstream->tally.served_beside_breaker = 1;
    count_requests(upstream, REQUEST_SUCCESS, 1);
    count_requests(listed("app"), REQUEST_REJECTED, 100);
    pass_steps(HISTORY_SERVED_STEPS - 1);
    ck_assert_int_eq(series_of("app")->tripped[SCOPE_ROUTE], 1);
    assert_first_health("strained");
    pass_steps(1);
    assert_first_health("failing");
}

START_TEST(a_success_among_many_failures_does_not_make_the_rest_served)
{
    struct upstream *upstream = with_a_route_shut_out();
    upstream->tally.served_beside_breaker = 1;
    count_requests(upstream, REQUEST_SUCCESS, 1);
    count_requests(listed("app"), REQUEST_FAILURE, 100);
    pass_steps(1);
    assert_first_health("failing");
}

START_TEST(fallbacks_are_counted_in_all_and_for_the_last_minute)
{
    struct upstream *upstream = listed("app");
    upstream->tally.fallbacks++;
    upstream_unpin(upstream);
    pass_steps(1);
    const struct series *series = series_of("app");
    ck_assert_uint_eq(recent_minute(series->recent, history.step, &series->total).fallbacks, 1);
    pass_steps(12);
    ck_assert_uint_eq(recent_minute(series->recent, history.step, &series->total).fallbacks, 0);
    ck_assert_uint_eq(series->total.fallbacks, 1);
}

START_TEST(a_name_stays_one_label_value)
{
    static const char wanted[] = "retryd_attempts_total{upstream=\"<b a=\\\"\\\\\\\">\\n\"} 2\n";
    count_requests(listed(MARKUP), REQUEST_SUCCESS, 2);
    pass_steps(1);
    struct evbuffer *out = evbuffer_new();
    ck_assert(finish(exposition_start(&history), out));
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
    ck_assert(finish(exposition_start(&history), out));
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
    tally_stop(&upstream->tally, "app", STOP_BUDGET, 503, GRPC_NO_CODE);
    count_requests(upstream, REQUEST_FAILURE, 1);
    pass_steps(1);
    for (int failing = 0; allocations_left <= 0; failing++) {
        struct evbuffer *out = evbuffer_new();
        allocations_left = failing;
        json_set_alloc_funcs(failing_malloc, free);
        bool written = finish(status_start(&history, true, NULL, out), out);
        json_set_alloc_funcs(malloc, free);
        ck_assert_msg(written == (allocations_left >= 0), "allocation %d", failing);
        evbuffer_free(out);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, history_ages_out_and_totals_stay);
    tcase_add_test(tests, the_last_minute_is_right_when_the_totals_pass_32_bits);
    tcase_add_test(tests, an_idle_upstream_keeps_only_its_totals);
    tcase_add_test(tests, a_scrape_outlives_the_upstreams_that_it_lists);
    tcase_add_test(tests, a_process_that_was_suspended_shows_no_old_traffic_as_new);
    tcase_add_test(tests, hosts_past_the_bound_share_a_series_and_eviction_loses_nothing);
    tcase_add_test(tests, a_failing_host_gets_a_series_when_a_healthy_one_would_not);
    tcase_add_test(tests, idle_hosts_and_removed_upstreams_lose_their_series);
    tcase_add_test(tests, trouble_comes_first_and_passes_after_a_minute);
    tcase_add_loop_test(tests, health_follows_the_share_of_each_outcome, 0, COUNT_OF(mixes));
    tcase_add_test(tests, a_half_open_breaker_is_failing_only_while_it_is_in_use);
    tcase_add_test(tests, a_route_that_is_shut_out_is_no_outage_while_the_rest_succeeds);
    tcase_add_test(tests, a_success_among_many_failures_does_not_make_the_rest_served);
    tcase_add_test(tests, fallbacks_are_counted_in_all_and_for_the_last_minute);
    tcase_add_test(tests, a_name_stays_one_label_value);
    tcase_add_test(tests, stale_resends_are_exported_for_each_upstream);
    tcase_add_test(tests, a_report_is_whole_or_absent_whichever_allocation_fails);
}
