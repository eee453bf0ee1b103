/* `ratio: auto`: generous while that hides the failures, and lean when the bucket empties anyway.
 */
#include "driver.h"

static void set_up(void)
{
    world_init_auto();
    world.policy.backoff.base_us = 0;
    world.policy.protection.breaker.enabled = false;
    world.policy.protection.budget.min_per_second = 0;
    world_restart_protection();
}

static void succeed(int count)
{
    for (int i = 0; i < count; i++) {
        call_free(call_with(GET, status(200)));
    }
}

/* One request, to an upstream that fails this share of attempts. Returns its retries. */
static int request(int percent, int *successes)
{
    struct call *call = call_start(GET);
    while (!call->ended) {
        call_finish(call, 0, status(rng_between(&world.rng, 0, 99) < percent ? 503 : 200));
    }
    int retries = call->retry.retries;
    *successes += call->retry.succeeded;
    call_free(call);
    return retries;
}

static void fail_until_lean(void)
{
    for (int i = 0; view().ratio != BUDGET_LEAN_RATIO; i++) {
        REQUIRE(i < 100);
        request(100, &(int){0});
    }
}

static int seconds_until_generous(void)
{
    int seconds = 0;
    for (; view().ratio == BUDGET_LEAN_RATIO; seconds++) {
        REQUIRE(seconds < 1000);
        pass(SECOND_US);
    }
    return seconds;
}

START_TEST(a_flaky_upstreams_failures_are_hidden)
{
    int successes = 0;
    for (int i = 0; i < 20000; i++) {
        request(25, &successes);
        REQUIRE(view().ratio == BUDGET_GENEROUS_RATIO);
    }
    ck_assert_int_ge(successes, 19980);
}
END_TEST

START_TEST(a_success_earns_a_tenth_once_the_bucket_has_emptied_and_a_half_later)
{
    fail_until_lean();
    succeed(20);
    ck_assert_double_eq_tol(view().tokens, 2, 1e-6);
    ck_assert_int_eq(seconds_until_generous(), 10);
    succeed(20);
    ck_assert_double_eq_tol(view().tokens, 12, 1e-6);
}
END_TEST

START_TEST(each_relapse_lasts_longer_until_a_calm)
{
    static const int lengths[] = {10, 20, 40, 80, 160, 160};
    for (size_t i = 0; i < COUNT_OF(lengths); i++) {
        fail_until_lean();
        ck_assert_int_eq(seconds_until_generous(), lengths[i]);
    }
    pass(200 * SECOND_US);
    fail_until_lean();
    ck_assert_int_eq(seconds_until_generous(), 10);
}
END_TEST

START_TEST(a_bucket_that_fills_up_ends_the_lean_time)
{
    fail_until_lean();
    succeed(1010);
    ck_assert_double_eq(view().ratio, BUDGET_GENEROUS_RATIO);
}
END_TEST

START_TEST(a_written_ratio_never_moves)
{
    world.policy.protection.budget.ratio = 0.5;
    world_restart_protection();
    for (int i = 0; i < 100; i++) {
        request(100, &(int){0});
    }
    ck_assert(view().tokens == 0 && view().ratio == 0.5);
}
END_TEST

START_TEST(an_overloaded_upstream_gets_little_more_than_a_tenth)
{
    int successes = 0, retries = 0;
    for (int i = 0; i < 60000; i++) {
        retries += request(60, &successes);
        pass(10 * MS);
    }
    ck_assert_int_le(retries, 0.12 * successes);
}
END_TEST

START_TEST(the_bound_holds_with_a_half_over_every_period)
{
    world.rng.state = _i;
    double allowance = 100; /* the most that any period that ends now may still spend */
    int percent = 0;
    for (int i = 0; i < 20000; i++) {
        percent = i % 500 == 0 ? (int)rng_between(&world.rng, 0, 100) : percent;
        int successes = 0;
        allowance -= request(percent, &successes);
        REQUIRE(allowance > -1e-6);
        allowance = allowance + 0.5 * successes < 100 ? allowance + 0.5 * successes : 100;
        pass(rng_between(&world.rng, 0, 50) * MS);
    }
}
END_TEST

START_TEST(in_a_fleet_the_shared_buckets_refusal_makes_it_lean)
{
    budget_set_fleet(&world.protection.budget, true, 3, world.now_us);
    succeed(10);
    ck_assert_double_eq_tol(budget_take_order(&world.protection.budget).earned, 5, 1e-6);

    struct call *call = call_with(GET, status(503));
    int wanted = budget_take_order(&world.protection.budget).wanted;
    budget_note_fleet_tokens(&world.protection.budget, 0, world.now_us);
    budget_fill_order(&world.protection.budget, wanted, 0, world.now_us);
    settle();
    ASSERT_END(call, RETRY_COMMIT, 1, STOP_BUDGET);
    succeed(10);
    ck_assert_double_eq_tol(budget_take_order(&world.protection.budget).earned, 1, 1e-6);
    ck_assert_int_eq(seconds_until_generous(), 10);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, a_flaky_upstreams_failures_are_hidden);
    tcase_add_test(tests, a_success_earns_a_tenth_once_the_bucket_has_emptied_and_a_half_later);
    tcase_add_test(tests, each_relapse_lasts_longer_until_a_calm);
    tcase_add_test(tests, a_bucket_that_fills_up_ends_the_lean_time);
    tcase_add_test(tests, a_written_ratio_never_moves);
    tcase_add_test(tests, an_overloaded_upstream_gets_little_more_than_a_tenth);
    tcase_add_loop_test(tests, the_bound_holds_with_a_half_over_every_period, 0, 5);
    tcase_add_test(tests, in_a_fleet_the_shared_buckets_refusal_makes_it_lean);
}
