/* What turns requests away before they reach the upstream: the bulkhead and the throttle. */
#include "driver.h"

static void enable_throttle(void)
{
    world.policy.retry.max_retries = 0;
    world.policy.protection.throttle.enabled = true;
    world_restart_protection();
}

START_TEST(the_bulkhead_queues_in_order_then_refuses)
{
    world.policy.protection.limits = (struct limit_settings){.max_concurrent = 1, .max_waiting = 2};
    world_restart_protection();
    struct call *calls[] = {call_start(GET), NULL, NULL};
    calls[1] = call_start(GET);
    calls[2] = call_start(GET);
    ASSERT_END(call_start(GET), RETRY_FAIL, 0, STOP_OVERLOADED);
    call_finish(calls[0], 0, status(503));
    ASSERT_END(calls[0], RETRY_COMMIT, 1, STOP_OVERLOADED);
    ck_assert(view().tokens == 100);
    retry_fini(&calls[0]->retry, world.now_us, &world.rng);
    settle();
    ck_assert(calls[1]->sends == 1 && calls[2]->sends == 0);
    world.policy.protection.limits.max_concurrent = 2;
    protection_configure(&world.protection, &world.policy.protection, world.now_us);
    settle();
    ck_assert(calls[2]->sends == 1 && view().waiting == 0);
}
END_TEST

START_TEST(the_throttle_sheds_in_proportion_and_forgets)
{
    enable_throttle();
    int sent = 0;
    for (int i = 0; i < 10000; i++) {
        struct call *call = call_start(GET);
        if (!call->ended) {
            sent++;
            call_finish(call, 0, status(sent * 10 < i + 1000 || i % 10 == 0 ? 200 : 429));
        }
        REQUIRE(call->sends == 1 || call->retry.stop == STOP_THROTTLED);
        call_free(call);
    }
    ck_assert(sent > 1000 && sent < 3000);
    pass(30 * SECOND_US);
    for (int i = 0; i < 100; i++) {
        REQUIRE(call_start(GET)->sends == 1);
    }
}
END_TEST

START_TEST(a_place_granted_to_a_request_that_leaves_goes_to_the_next)
{
    world.policy.protection.limits.max_concurrent = 1;
    world_restart_protection();
    struct call *first = call_start(GET);
    struct call *second = call_start(GET);
    struct call *third = call_start(GET);
    call_free(first);
    call_free(second);
    settle();
    ck_assert(third->sends == 1 && view().active == 1 && view().waiting == 0);
}
END_TEST

START_TEST(the_chance_of_refusal_follows_the_formula)
{
    const int trials = 20000;
    const int successes = 10 * _i;
    enable_throttle();
    for (int i = 0; i < 99; i++) {
        throttle_record(&world.protection.throttle, true, i < successes, world.now_us);
    }
    int refused = 0;
    for (int i = 0; i < trials; i++) {
        struct throttle copy = world.protection.throttle;
        refused += throttle_refuses(&copy, world.now_us, &world.rng);
    }
    double chance = successes < 50 ? (99 - 2.0 * successes) / 100 : 0;
    ck_assert_double_eq_tol((double)refused / trials, chance, 0.015);
}
END_TEST

START_TEST(a_burst_to_a_healthy_upstream_is_not_throttled)
{
    enable_throttle();
    for (int i = 0; i < 500; i++) {
        REQUIRE(call_start(GET)->sends == 1);
    }
}
END_TEST

START_TEST(an_upstream_that_misses_every_deadline_is_throttled)
{
    world.policy.timeouts.total_us = 10 * MS;
    enable_throttle();
    int sent = 0;
    for (int i = 0; i < 200; i++) {
        sent += call_start(GET)->sends;
        pass(10 * MS);
    }
    ck_assert_int_lt(sent, 20);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_test(tests, the_bulkhead_queues_in_order_then_refuses);
    tcase_add_test(tests, the_throttle_sheds_in_proportion_and_forgets);
    tcase_add_test(tests, a_place_granted_to_a_request_that_leaves_goes_to_the_next);
    tcase_add_loop_test(tests, the_chance_of_refusal_follows_the_formula, 0, 7);
    tcase_add_test(tests, a_burst_to_a_healthy_upstream_is_not_throttled);
    tcase_add_test(tests, an_upstream_that_misses_every_deadline_is_throttled);
}
