/* Hedges: when one starts, which attempt wins, and what a percentile buys. */
#include "driver.h"

static struct call *hedged(struct request_facts facts)
{
    world.policy.hedge.after_us = 50 * MS;
    struct call *call = call_start(facts);
    call_reach(call, 0, PHASE_AWAITING);
    pass(50 * MS);
    return call;
}

START_TEST(the_first_success_wins_and_the_hedge_costs_a_token)
{
    struct call *call = hedged(GET);
    ck_assert(call->sent.kind == SEND_HEDGE && call->sent.number == 1 && view().tokens == 99);
    pass(SECOND_US);
    call_finish(call, _i, status(200));
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_NONE);
    ck_assert(call->end.slot == _i && view().active == 1);
}
END_TEST

START_TEST(a_failure_waits_for_the_other_and_there_is_one_hedge_only)
{
    struct call *call = hedged(GET);
    call_finish(call, _i, status(500));
    ck_assert(!call->ended && !call->busy[_i]);
    call_finish(call, 1 - _i, status(503));
    pass(SECOND_US);
    ck_assert(call->sends == 3 && call->sent.number == 2 && call->retry.retries == 1);
}
END_TEST

START_TEST(of_two_results_at_once_the_better_is_kept)
{
    struct call *call = hedged(PUT);
    retry_on_result(&call->retry, _i, status(200));
    call_finish(call, 1 - _i, status(502));
    ck_assert(call->end.slot == _i && call->retry.succeeded && call->retry.in_doubt);
}
END_TEST

START_TEST(a_stale_attempt_that_loses_is_dropped_once)
{
    struct call *call = hedged(GET);
    retry_on_result(&call->retry, 1 - _i, STALE);
    call_finish(call, _i, status(200));
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_NONE);
    ck_assert(call->sends == 2 && view().active == 1);
}
END_TEST

START_TEST(a_409_caused_by_the_other_attempt_is_no_win)
{
    struct call *call = hedged(KEYED_POST);
    call_finish(call, _i, status(409));
    call_finish(call, 1 - _i, status(201));
    ck_assert_int_eq(call->retry.last.status, 201);
}
END_TEST

START_TEST(a_write_that_is_refused_beside_its_twin_is_in_doubt)
{
    struct call *call = hedged(PUT);
    call_finish(call, 1, status(_i ? 404 : 204));
    ck_assert_int_eq(call->retry.in_doubt, _i);
}
END_TEST

START_TEST(a_refusal_to_either_attempt_stops_retries)
{
    struct call *call = hedged(GET);
    call_finish(call, _i, (struct result){.status = 503, .advice = ADVICE_STOP});
    call_finish(call, 1 - _i, status(503));
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_TOLD_NOT_TO);
}
END_TEST

START_TEST(a_wait_asked_of_either_attempt_is_kept)
{
    struct call *call = hedged(GET);
    call_finish(call, _i, (struct result){.status = 429, .retry_after_us = 5 * SECOND_US});
    call_finish(call, 1 - _i, RESET);
    ck_assert_int_ge(call->backoff_us, 5 * SECOND_US);
}
END_TEST

START_TEST(a_stale_connection_does_not_cut_that_wait_short)
{
    struct call *call = hedged(GET);
    call_finish(call, 1, (struct result){.status = 429, .retry_after_us = 5 * SECOND_US});
    call_finish(call, 0, STALE);
    ck_assert_int_eq(call->sends, 2);
    ck_assert_int_ge(call->backoff_us, 5 * SECOND_US);
}
END_TEST

START_TEST(only_what_is_always_safe_is_hedged)
{
    struct request_facts upgrade = GET;
    upgrade.tunnel = true;
    ck_assert_int_eq(hedged(POST)->sends, 1);
    ck_assert_int_eq(hedged(CONDITIONAL_PUT)->sends, 1);
    ck_assert_int_eq(hedged(upgrade)->sends, 1);
}
END_TEST

START_TEST(a_hedge_needs_a_token_a_place_and_a_closed_breaker)
{
    world.policy.protection.budget.burst = _i == 0 ? 0 : 10;
    world.policy.protection.limits.max_concurrent = _i == 1 ? 1 : 10;
    world.policy.protection.breaker.consecutive_failures = _i == 2 ? 1 : 10;
    world_restart_protection();
    call_free(call_with(GET, status(500)));
    pass(SECOND_US);
    ck_assert_int_eq(hedged(GET)->sends, _i == 3 ? 2 : 1);
}
END_TEST

START_TEST(the_delay_runs_from_the_end_of_the_upload)
{
    world.policy.hedge.after_us = 50 * MS;
    struct call *call = call_start(PUT);
    retry_on_upload(&call->retry, UPLOAD_FLOWING, world.now_us);
    pass(SECOND_US);
    retry_on_upload(&call->retry, UPLOAD_WHOLE, world.now_us);
    call_run(call);
    int64_t whole_us = world.now_us;
    pass(SECOND_US);
    ck_assert_int_eq(call->sent_us - whole_us, 50 * MS);
}
END_TEST

START_TEST(a_hedge_can_be_paid_by_the_fleet)
{
    budget_set_fleet(&world.protection.budget, true, 2, world.now_us);
    struct call *call = hedged(GET);
    ck_assert(call->asks == 1 && call->sends == 1);
    budget_fill_order(&world.protection.budget, budget_take_order(&world.protection.budget).wanted,
                      1, world.now_us);
    settle();
    ck_assert_int_eq(call->sends, 2);
}
END_TEST

START_TEST(a_percentile_is_close_and_follows_change)
{
    struct latency latency = {0};
    ck_assert_int_eq(latency_percentile_us(&latency, 0.95), NEVER_US);
    for (int64_t elapsed_us = 100 * SECOND_US; elapsed_us > 200; elapsed_us /= 7) {
        for (int i = 0; i < 8000; i++) {
            latency_record(&latency, elapsed_us);
        }
        ck_assert_int_gt(latency_percentile_us(&latency, 0.95), elapsed_us);
        ck_assert_int_le(latency_percentile_us(&latency, 0.95), elapsed_us * 9 / 8);
    }
}
END_TEST

static int64_t draw_latency_us(void)
{
    int64_t usual_us = rng_between(&world.rng, 5 * MS, 20 * MS);
    return usual_us + (rng_unit(&world.rng) < 0.02 ? SECOND_US : 0);
}

START_TEST(p95_cuts_the_tail_fivefold_for_a_tenth_more_attempts)
{
    const int requests = 20000;
    int attempts = 0;
    int slow = 0;
    world.policy.hedge.percentile = 0.95;
    for (int i = 0; i < requests; i++) {
        int64_t start_us = world.now_us;
        int64_t first_us = start_us + draw_latency_us();
        struct call *call = call_start(GET);
        pass(time_min(first_us, call->until_us) - world.now_us);
        int64_t second_us = call->busy[1] ? world.now_us + draw_latency_us() : NEVER_US;
        pass(time_min(first_us, second_us) - world.now_us);
        call_finish(call, second_us < first_us, status(200));
        attempts += call->retry.attempts;
        slow += world.now_us - start_us > SECOND_US / 5;
        call_free(call);
    }
    ck_assert_int_lt(slow, requests / 100);
    ck_assert_int_le(attempts, requests + requests / 10);
}
END_TEST

/* How long a request that gets no answer waits for its hedge; NEVER_US if it has none. */
static int64_t hedged_after_us(struct request_facts facts)
{
    int64_t began_us = world.now_us;
    struct call *call = call_start(facts);
    call_reach(call, 0, PHASE_AWAITING);
    pass(899 * SECOND_US);
    ck_assert(!call->ended && call->sends <= 2);
    int64_t span_us = call->sent.kind == SEND_HEDGE ? call->sent_us - began_us : NEVER_US;
    call_finish(call, 0, status(200));
    call_free(call);
    return span_us;
}

START_TEST(auto_hedges_a_read_that_is_far_past_its_routes_answers)
{
    static const struct {
        int64_t answer_us, hedge_us;
    } cases[] = {{MS, 10 * SECOND_US}, {5 * SECOND_US, 20 * SECOND_US}};
    struct request_facts known = GET, unknown = GET;
    known.route = 100;
    unknown.route = 200;
    world_init_auto();
    struct call *call = call_start(known);
    pass(cases[_i].answer_us);
    call_finish(call, 0, status(200));
    call_free(call);
    ck_assert_int_eq(hedged_after_us(known), cases[_i].hedge_us);
    ck_assert_int_eq(hedged_after_us(unknown), 60 * SECOND_US);
}
END_TEST

START_TEST(auto_hedges_no_write_and_yields_to_what_is_written)
{
    world_init_auto();
    ck_assert_int_eq(hedged_after_us(PUT), NEVER_US);
    ck_assert_int_eq(hedged_after_us(KEYED_POST), NEVER_US);
    world.policy.retry.max_retries = 0;
    ck_assert_int_eq(hedged_after_us(GET), NEVER_US);
    world.policy.retry.max_retries = 5;
    world.policy.timeouts.attempt_us = NEVER_US;
    ck_assert_int_eq(hedged_after_us(GET), NEVER_US);
    world.policy.timeouts.attempt_us = AUTO;
    world.policy.hedge.after_us = 0;
    ck_assert_int_eq(hedged_after_us(GET), NEVER_US);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_loop_test(tests, auto_hedges_a_read_that_is_far_past_its_routes_answers, 0, 2);
    tcase_add_test(tests, auto_hedges_no_write_and_yields_to_what_is_written);
    tcase_add_loop_test(tests, the_first_success_wins_and_the_hedge_costs_a_token, 0, RETRY_SLOTS);
    tcase_add_loop_test(tests, a_failure_waits_for_the_other_and_there_is_one_hedge_only, 0,
                        RETRY_SLOTS);
    tcase_add_loop_test(tests, of_two_results_at_once_the_better_is_kept, 0, RETRY_SLOTS);
    tcase_add_loop_test(tests, a_stale_attempt_that_loses_is_dropped_once, 0, RETRY_SLOTS);
    tcase_add_loop_test(tests, a_409_caused_by_the_other_attempt_is_no_win, 0, RETRY_SLOTS);
    tcase_add_loop_test(tests, a_write_that_is_refused_beside_its_twin_is_in_doubt, 0, 2);
    tcase_add_loop_test(tests, a_refusal_to_either_attempt_stops_retries, 0, RETRY_SLOTS);
    tcase_add_loop_test(tests, a_wait_asked_of_either_attempt_is_kept, 0, RETRY_SLOTS);
    tcase_add_test(tests, a_stale_connection_does_not_cut_that_wait_short);
    tcase_add_test(tests, only_what_is_always_safe_is_hedged);
    tcase_add_loop_test(tests, a_hedge_needs_a_token_a_place_and_a_closed_breaker, 0, 4);
    tcase_add_test(tests, the_delay_runs_from_the_end_of_the_upload);
    tcase_add_test(tests, a_hedge_can_be_paid_by_the_fleet);
    tcase_add_test(tests, a_percentile_is_close_and_follows_change);
    tcase_add_test(tests, p95_cuts_the_tail_fivefold_for_a_tenth_more_attempts);
}
