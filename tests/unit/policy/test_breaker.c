/* The breaker, as requests meet it. */
#include "driver.h"

static void configure(int consecutive_failures, int max_retries)
{
    world.policy.retry.max_retries = max_retries;
    world.policy.protection.breaker.consecutive_failures = consecutive_failures;
    world_restart_protection();
}

static void answer(int count, int code)
{
    for (int i = 0; i < count; i++) {
        call_free(call_with(GET, status(code)));
    }
}

static void await_half_open(int64_t open_us)
{
    int64_t wait_us = view().breaker_wait_us;
    ck_assert_int_ge(wait_us, open_us / 2);
    ck_assert_int_le(wait_us, open_us);
    pass(wait_us - 1);
    ASSERT_END(call_start(GET), RETRY_FAIL, 0, STOP_BREAKER_OPEN);
    pass(1);
    ck_assert_str_eq(breaker_state_name(view().breaker), "half-open");
}

START_TEST(a_run_of_failures_opens_it_and_a_429_is_none)
{
    configure(3, 0);
    answer(2, 500);
    answer(5, 429);
    answer(2, 503);
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
    answer(1, 503);
    ck_assert_int_eq(view().breaker, BREAKER_OPEN);
    ck_assert_int_ge(call_start(GET)->end.delay_us, view().breaker_wait_us);
}
END_TEST

START_TEST(the_ratio_opens_it_within_the_window_only)
{
    configure(100, 0);
    answer(19, 503);
    pass(10 * SECOND_US);
    answer(4, 200);
    answer(15, 503);
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
    answer(1, 503);
    ck_assert_int_eq(view().breaker, BREAKER_OPEN);
}
END_TEST

START_TEST(retries_do_not_count_but_their_success_ends_a_run)
{
    configure(2, 5);
    struct call *call = call_with(GET, status(503));
    for (int i = 0; i < 5; i++) {
        pass(100 * MS);
        call_finish(call, 0, status(i < 4 ? 503 : 200));
    }
    ASSERT_END(call, RETRY_COMMIT, 6, STOP_NONE);
    call = call_with(GET, status(503));
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
    ASSERT_END(call_with(GET, status(503)), RETRY_COMMIT, 1, STOP_BREAKER_OPEN);
    pass(100 * MS);
    ASSERT_END(call, RETRY_FAIL, 1, STOP_BREAKER_OPEN);
}
END_TEST

START_TEST(the_pause_doubles_and_is_forgiven_after_a_window)
{
    configure(1, 0);
    for (int i = 0; i < 7; i++) {
        answer(1, 503);
        await_half_open(time_min(SECOND_US << i, 30 * SECOND_US));
    }
    answer(1, 200);
    answer(1, 503);
    await_half_open(30 * SECOND_US);
    answer(1, 200);
    pass(10 * SECOND_US);
    answer(1, 503);
    await_half_open(SECOND_US);
}
END_TEST

START_TEST(every_probe_must_pass_and_a_cancelled_one_is_replaced)
{
    world.policy.protection.breaker.probes = 2;
    configure(1, 0);
    struct call *earlier = call_start(GET);
    answer(1, 503);
    await_half_open(SECOND_US);
    answer(1, 200);
    struct call *probe = call_start(GET);
    ASSERT_END(call_start(GET), RETRY_FAIL, 0, STOP_BREAKER_OPEN);
    call_finish(earlier, 0, status(503));
    call_free(probe);
    ck_assert_int_eq(view().breaker, BREAKER_HALF_OPEN);
    answer(1, 200);
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
}
END_TEST

START_TEST(a_reload_keeps_it_open_unless_it_is_turned_off)
{
    world.policy.protection.breaker.open_us = 20 * SECOND_US;
    configure(1, 0);
    answer(1, 503);
    struct protection_settings settings = world.policy.protection;
    settings.breaker.open_us = settings.breaker.max_open_us = SECOND_US;
    protection_configure(&world.protection, &settings, world.now_us);
    ck_assert_int_eq(view().breaker_wait_us, SECOND_US);
    settings.breaker.enabled = false;
    protection_configure(&world.protection, &settings, world.now_us);
    answer(50, 503);
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_test(tests, a_run_of_failures_opens_it_and_a_429_is_none);
    tcase_add_test(tests, the_ratio_opens_it_within_the_window_only);
    tcase_add_test(tests, retries_do_not_count_but_their_success_ends_a_run);
    tcase_add_test(tests, the_pause_doubles_and_is_forgiven_after_a_window);
    tcase_add_test(tests, every_probe_must_pass_and_a_cancelled_one_is_replaced);
    tcase_add_test(tests, a_reload_keeps_it_open_unless_it_is_turned_off);
}
