/* What an operator can force: breakers open or closed, and faults. */
#include "driver.h"

static struct request_facts post_to(uint64_t route)
{
    struct request_facts facts = POST;
    facts.route = facts.caller = route;
    return facts;
}

static void force(enum breaker_force state)
{
    protection_force_breaker(&world.protection, state);
}

START_TEST(forced_open_it_sends_no_probe_sample_or_scout)
{
    world_init_auto();
    world.policy.protection.breaker.enabled = _i == 0;
    world_restart_protection();
    force(FORCE_OPEN);
    protection_configure(&world.protection, &world.policy.protection, world.now_us);
    for (uint64_t route = 0; route < 300; route++) {
        struct call *call = call_start(post_to(route));
        REQUIRE(call->sends == 0 && call->retry.stop == STOP_BREAKER_OPEN);
        call_free(call);
        pass(SECOND_US);
    }
    ck_assert_int_eq(view().whole_breaker, BREAKER_OPEN);
    force(FORCE_NONE);
    ck_assert_int_eq(view().whole_breaker, BREAKER_CLOSED);
    ck_assert_int_eq(call_start(GET)->sends, 1);
}
END_TEST

START_TEST(forced_open_it_stops_retries_and_hedges_of_earlier_requests)
{
    world.policy.hedge.after_us = SECOND_US;
    struct call *waiting = call_with(GET, status(503));
    struct call *running = call_start(GET);
    force(FORCE_OPEN);
    pass(2 * SECOND_US);
    ASSERT_END(waiting, RETRY_FAIL, 1, STOP_BREAKER_OPEN);
    call_finish(running, 0, status(200));
    ASSERT_END(running, RETRY_COMMIT, 1, STOP_NONE);
    ck_assert_int_eq(view().breaker, BREAKER_OPEN);
}
END_TEST

/* Route 0 opens the upstream's breaker, and any other its own. */
START_TEST(forced_closed_it_overrules_every_scope_and_starts_afresh)
{
    struct request_facts facts = post_to((uint64_t)_i * 7);
    for (int i = 0; i < 20; i++) {
        call_free(call_with(facts, status(500)));
    }
    ck_assert_int_eq(view().breaker, BREAKER_OPEN);
    force(FORCE_CLOSED);
    for (int i = 0; i < 100; i++) {
        call_free(call_with(facts, status(500)));
    }
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
    ck_assert_int_eq(view().tripped_scopes, 0);
    force(FORCE_NONE);
    for (int i = 0; i < 20; i++) {
        call_free(call_with(facts, status(500)));
    }
    ASSERT_END(call_start(facts), RETRY_FAIL, 0, STOP_BREAKER_OPEN);
}
END_TEST

static struct call *start_with_fault(struct request_facts facts)
{
    struct call *call = call_start(facts);
    retry_on_fault(&call->retry, 0);
    call_run(call);
    return call;
}

START_TEST(a_faults_delay_counts_toward_the_attempt_timeout)
{
    struct call *call = start_with_fault(POST);
    pass(40 * SECOND_US);
    call_reach(call, 0, PHASE_AWAITING);
    pass(20 * SECOND_US - 1);
    ck_assert(!call->ended);
    pass(1);
    ASSERT_END(call, RETRY_FAIL, 1, STOP_NOT_IDEMPOTENT);
    ck_assert(call->retry.last.fault && call->retry.in_doubt);
}
END_TEST

START_TEST(a_write_that_times_out_in_its_delay_was_never_sent)
{
    struct call *call = start_with_fault(POST);
    pass(61 * SECOND_US);
    call_finish(call, 0, status(200));
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_NONE);
    ck_assert(!call->retry.last.fault && !call->retry.in_doubt);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_loop_test(tests, forced_open_it_sends_no_probe_sample_or_scout, 0, 2);
    tcase_add_test(tests, forced_open_it_stops_retries_and_hedges_of_earlier_requests);
    tcase_add_loop_test(tests, forced_closed_it_overrules_every_scope_and_starts_afresh, 0, 2);
    tcase_add_test(tests, a_faults_delay_counts_toward_the_attempt_timeout);
    tcase_add_test(tests, a_write_that_times_out_in_its_delay_was_never_sent);
}
