/* The restart grace: who waits, who dials, and the order and pace of release. */
#include "driver.h"

#include <stdlib.h>

enum {
    MOST_CALLS = 6000
};

static struct call *calls[MOST_CALLS];
static bool listening;
static int dials;

static void on_dial(struct call *call)
{
    dials++;
    if (listening) {
        retry_on_phase(&call->retry, 0, PHASE_CONNECTED, world.now_us);
    }
    retry_on_result(&call->retry, 0, listening ? status(200) : REFUSED);
}

/* All arrive in one tick of the clock, which must not upset their order. */
static void wait_out_restart(int count)
{
    listening = false;
    dials = 0;
    world.policy.protection.limits.max_concurrent = MOST_CALLS;
    world_restart_protection();
    for (int i = 0; i < count; i++) {
        calls[i] = i == 0 ? call_with(POST, REFUSED) : call_start(POST);
        REQUIRE(calls[i]->sends == (i == 0));
        calls[i]->on_send = on_dial;
    }
}

static void tick(int64_t step_us, int64_t span_us)
{
    for (int64_t passed_us = 0; passed_us < span_us; passed_us += step_us) {
        world.now_us += step_us;
        settle();
    }
}

START_TEST(one_probe_dials_and_waiting_costs_nothing)
{
    wait_out_restart(50);
    pass(2 * SECOND_US);
    ck_assert_int_eq(dials, 20);
    ck_assert_int_eq(calls[0]->sends, 21);
    ck_assert(calls[0]->sent.fresh && calls[0]->sent.kind == SEND_REDIAL);
    ck_assert(view().tokens == 100 && view().breaker == BREAKER_CLOSED && view().waiting == 50);
}
END_TEST

START_TEST(waiters_leave_oldest_first_one_each_millisecond)
{
    wait_out_restart(200);
    pass(950 * MS);
    listening = true;
    pass(60 * MS);
    ck_assert_int_eq(call_start(GET)->sends, 1);
    pass(SECOND_US);
    for (int i = 0; i < 200; i++) {
        ASSERT_END(calls[i], RETRY_COMMIT, 1, STOP_NONE);
        ck_assert_int_eq(calls[i]->sent_us - calls[0]->sent_us, i * MS);
    }
}
END_TEST

START_TEST(coarse_timers_and_a_long_backlog_do_not_slow_the_release)
{
    int count = _i == 0 ? 500 : MOST_CALLS;
    wait_out_restart(count);
    listening = true;
    tick(4 * MS, 2200 * MS);
    for (int i = 1; i < count; i++) {
        REQUIRE(calls[i]->ended && calls[i]->sent_us >= calls[i - 1]->sent_us);
    }
    int64_t took_us = calls[count - 1]->sent_us - calls[0]->sent_us;
    ck_assert_int_le(llabs(took_us - (_i == 0 ? 500 * MS : 2 * SECOND_US)), 8 * MS);
}
END_TEST

START_TEST(after_the_grace_refusals_are_ordinary_until_a_connection_is_made)
{
    wait_out_restart(5);
    pass(3 * SECOND_US + 2 * MS);
    ck_assert(calls[2]->retry.retries == 1 && calls[3]->retry.retries == 0);
    call_with(GET, status(200));
    ck_assert_int_eq(call_with(GET, REFUSED)->retry.retries, 1);
    call_reach(call_start(GET), 0, PHASE_CONNECTED);
    struct call *call = call_with(GET, REFUSED);
    ck_assert(call->retry.retries == 0 && call->retry.attempts == 0 && !call->ended);
}
END_TEST

START_TEST(a_probe_that_leaves_or_hangs_is_replaced)
{
    wait_out_restart(3);
    call_free(calls[0]);
    calls[1]->on_send = NULL;
    pass(200 * MS);
    ck_assert(calls[1]->sends == 1 && calls[2]->sends == 1);
}
END_TEST

START_TEST(the_deadline_and_max_waiting_apply)
{
    world.policy.timeouts.total_us = 250 * MS;
    world.policy.protection.limits.max_waiting = 2;
    wait_out_restart(3);
    ASSERT_END(calls[2], RETRY_FAIL, 0, STOP_OVERLOADED);
    pass(250 * MS);
    ASSERT_END(calls[1], RETRY_FAIL, 0, STOP_DEADLINE);
}
END_TEST

START_TEST(a_route_with_less_grace_does_not_wait_for_the_others)
{
    static struct policy hasty;
    wait_out_restart(2);
    hasty = world.policy;
    hasty.retry.restart_grace_us = 250 * MS;
    calls[1]->retry.policy = &hasty;
    call_run(calls[1]);
    pass(250 * MS);
    ck_assert_int_eq(calls[1]->retry.retries, 1);
    world.policy.retry.max_retries = 0;
    ASSERT_END(call_with(GET, REFUSED), RETRY_FAIL, 1, STOP_MAX_RETRIES);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_test(tests, one_probe_dials_and_waiting_costs_nothing);
    tcase_add_test(tests, waiters_leave_oldest_first_one_each_millisecond);
    tcase_add_loop_test(tests, coarse_timers_and_a_long_backlog_do_not_slow_the_release, 0, 2);
    tcase_add_test(tests, after_the_grace_refusals_are_ordinary_until_a_connection_is_made);
    tcase_add_test(tests, a_probe_that_leaves_or_hangs_is_replaced);
    tcase_add_test(tests, the_deadline_and_max_waiting_apply);
    tcase_add_test(tests, a_route_with_less_grace_does_not_wait_for_the_others);
}
