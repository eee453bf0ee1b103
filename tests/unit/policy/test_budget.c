/* The budget: its bound, and how it is shared with a fleet. */
#include "driver.h"

#include <math.h>

static void configure(int burst, double min_per_second)
{
    world.policy.protection.breaker.enabled = false;
    world.policy.protection.budget.burst = burst;
    world.policy.protection.budget.min_per_second = min_per_second;
    world_restart_protection();
}

static bool gets_a_retry(void)
{
    struct call *call = call_with(GET, status(503));
    bool granted = call->retry.retries == 1;
    call_free(call);
    return granted;
}

static int drain(void)
{
    int count = 0;
    while (gets_a_retry()) {
        count++;
    }
    return count;
}

static void succeed(int count)
{
    for (int i = 0; i < count; i++) {
        call_free(call_with(GET, status(200)));
    }
}

START_TEST(successes_and_time_earn_tokens_up_to_the_burst)
{
    configure(10, 1);
    ck_assert_int_eq(drain(), 10);
    succeed(30);
    ck_assert_int_eq(drain(), 3);
    pass(2 * SECOND_US);
    ck_assert_int_eq(drain(), 2);
    pass(60 * SECOND_US);
    succeed(30);
    ck_assert_int_eq(drain(), 10);
}
END_TEST

START_TEST(a_refund_returns_the_token_of_a_retry_that_succeeds)
{
    world.policy.protection.budget.refund = _i;
    configure(10, 0);
    drain();
    succeed(10);
    struct call *call = call_with(GET, status(503));
    pass(100 * MS);
    call_finish(call, 0, status(200));
    call_free(call);
    ck_assert_double_eq_tol(view().tokens, _i + 0.1, 1e-6);
}
END_TEST

START_TEST(a_clock_that_steps_back_earns_nothing)
{
    configure(10, 1);
    drain();
    for (int i = 0; i < 10; i++) {
        world.now_us += i % 2 == 0 ? -SECOND_US : SECOND_US;
        ck_assert(!gets_a_retry());
    }
}
END_TEST

/* `excess` is the most by which retries outran earnings, over all periods that end now. */
START_TEST(the_bound_holds_over_every_period)
{
    struct rng rng = {_i};
    const struct budget_settings *settings = &world.policy.protection.budget;
    world.policy.protection.budget.ratio = rng_unit(&rng) / 2;
    int burst = (int)rng_between(&rng, 1, 30);
    configure(burst, _i % 2 == 0 ? 0 : 5 * rng_unit(&rng));
    double excess = 0;
    double worst = 0;
    for (int burst_of_events = 0; burst_of_events < 600; burst_of_events++) {
        int count = (int)rng_between(&rng, 0, 40);
        double kind = rng_unit(&rng);
        if (kind < 0.3) {
            succeed(count);
            excess = fmax(0, excess - count * settings->ratio);
        } else if (kind < 0.6) {
            pass(MS * 50 * count);
            excess = fmax(0, excess - count * 0.05 * settings->min_per_second);
        }
        for (int i = 0; kind >= 0.6 && i < count; i++) {
            excess += gets_a_retry();
        }
        worst = fmax(worst, excess);
    }
    ck_assert_double_le(worst, burst + 1e-6);
    ck_assert_double_gt(worst, burst - 1);
}
END_TEST

static void join(int burst, int fleet_size)
{
    configure(burst, 0);
    budget_set_fleet(&world.protection.budget, true, fleet_size, world.now_us);
}

START_TEST(the_fleet_serves_the_oldest_and_its_refusal_is_remembered)
{
    join(100, 4);
    succeed(2);
    pass(300 * MS);
    succeed(3);
    struct call *older = call_with(GET, status(503));
    struct call *younger = call_with(GET, status(503));
    ck_assert(older->asks == 1 && older->busy[0]);
    struct fleet_order order = budget_take_order(&world.protection.budget);
    ck_assert_int_eq(order.wanted, 2);
    ck_assert_double_eq_tol(order.earned, 0.5, 1e-9);
    ck_assert_int_eq(order.first_earned_us, world.now_us - 300 * MS);
    ck_assert_int_eq(order.last_earned_us, world.now_us);
    ck_assert_int_eq(budget_take_order(&world.protection.budget).wanted, 0);
    budget_fill_order(&world.protection.budget, 2, 1, world.now_us);
    budget_note_fleet_tokens(&world.protection.budget, 0.5, world.now_us);
    settle();
    ck_assert(older->retry.retries == 1 && view().tokens == 0.5);
    ASSERT_END(younger, RETRY_COMMIT, 1, STOP_BUDGET);
    ASSERT_END(call_with(GET, status(503)), RETRY_COMMIT, 1, STOP_BUDGET);
    pass(SECOND_US);
    ck_assert_int_eq(call_with(GET, status(503))->asks, 1);
}
END_TEST

/* Returns how many of that many requests get a retry while the fleet is silent. */
static int outwait_fleet(int count)
{
    int retries = 0;
    for (int i = 0; i < count; i++) {
        struct call *call = call_with(GET, status(503));
        pass(BUDGET_PATIENCE_US);
        retries += call->retry.retries;
        call_free(call);
    }
    return retries;
}

START_TEST(a_slow_fleet_leaves_a_share_of_what_it_last_held)
{
    join(12, 4);
    budget_note_fleet_tokens(&world.protection.budget, 4 * _i, world.now_us);
    ck_assert_int_eq(outwait_fleet(5), _i);
    budget_set_fleet(&world.protection.budget, false, 4, world.now_us);
    ck_assert_int_eq(drain(), 3 - _i);
}
END_TEST

START_TEST(late_tokens_repay_the_reserve_and_two_more_are_kept)
{
    join(12, 4);
    ck_assert_int_eq(outwait_fleet(3), 3);
    budget_fill_order(&world.protection.budget, 3 + _i, 3 + _i, world.now_us);
    ck_assert_int_eq(drain(), _i < 2 ? _i : 2);
    ck_assert_int_eq(outwait_fleet(5), 3);
}
END_TEST

START_TEST(flapping_does_not_refill_the_share_but_a_quiet_minute_does)
{
    join(40, 4);
    struct call *waiting = call_with(GET, status(503));
    budget_set_fleet(&world.protection.budget, false, 4, world.now_us);
    settle();
    ck_assert_int_eq(waiting->retry.retries, 1);
    ck_assert_int_eq(drain(), 9);
    for (int seconds = 1; seconds < 70; seconds += 4) {
        budget_set_fleet(&world.protection.budget, true, 1, world.now_us);
        pass(seconds * SECOND_US);
        budget_set_fleet(&world.protection.budget, false, 4, world.now_us);
        ck_assert_int_eq(drain(), seconds < 60 ? 0 : 10);
    }
}
END_TEST

START_TEST(a_share_below_one_token_can_still_be_saved_up)
{
    configure(100, 50);
    budget_set_fleet(&world.protection.budget, false, 500, world.now_us);
    ck_assert_int_eq(drain(), 0);
    succeed(8);
    ck_assert_int_eq(drain(), 1);
    pass(10 * SECOND_US);
    ck_assert_int_eq(drain(), 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_test(tests, successes_and_time_earn_tokens_up_to_the_burst);
    tcase_add_loop_test(tests, a_refund_returns_the_token_of_a_retry_that_succeeds, 0, 2);
    tcase_add_test(tests, a_clock_that_steps_back_earns_nothing);
    tcase_add_loop_test(tests, the_bound_holds_over_every_period, 0, 20);
    tcase_add_test(tests, the_fleet_serves_the_oldest_and_its_refusal_is_remembered);
    tcase_add_loop_test(tests, a_slow_fleet_leaves_a_share_of_what_it_last_held, 0, 4);
    tcase_add_loop_test(tests, late_tokens_repay_the_reserve_and_two_more_are_kept, 0, 4);
    tcase_add_test(tests, flapping_does_not_refill_the_share_but_a_quiet_minute_does);
    tcase_add_test(tests, a_share_below_one_token_can_still_be_saved_up);
}
