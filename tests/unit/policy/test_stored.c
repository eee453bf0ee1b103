/* Requests that the store keeps: those whose key is enforced, and the tries of the outbox. */
#include "driver.h"

static struct request_facts enforced(struct request_facts facts)
{
    request_facts_enforce(&facts);
    return facts;
}

static struct request_facts on_route(struct request_facts facts)
{
    facts.route = facts.quota = 7;
    return facts;
}

static struct request_facts background(void)
{
    struct request_facts facts = on_route(POST);
    request_facts_background(&facts);
    return facts;
}

static void fail_times(int count, struct request_facts facts, struct result result)
{
    for (int i = 0; i < count; i++) {
        call_free(call_with(facts, result));
    }
}

START_TEST(an_enforced_request_is_never_resent_once_it_may_have_run)
{
    struct request_facts safe = POST;
    safe.safe = true;
    const struct request_facts kinds[] = {GET, PUT, KEYED_POST, safe};
    const struct result results[] = {RESET, STALE, status(502), status(503)};
    world.policy.hedge.after_us = MS;
    for (size_t i = 0; i < COUNT_OF(results); i++) {
        struct call *call = call_start(enforced(kinds[_i]));
        pass(SECOND_US);
        call_finish(call, 0, results[i]);
        ck_assert(call->ended);
        ck_assert_int_eq(call->sends, 1);
        ck_assert_int_eq(call->retry.in_doubt, results[i].status != 503);
        ck_assert_int_eq(retry_was_turned_away(&call->retry), results[i].status == 503);
    }
}
END_TEST

START_TEST(an_enforced_request_is_retried_when_nothing_ran)
{
    outcome_set_add(&world.policy.retry.unprocessed_statuses, 429);
    outcome_set_add(&world.policy.retry.unprocessed_statuses, 502);
    ck_assert(!call_with(enforced(POST), (struct result){.failure = FAILURE_DNS})->ended);
    ck_assert(!call_with(enforced(POST), status(429))->ended);
    ASSERT_END(call_with(enforced(POST), status(502)), RETRY_COMMIT, 1, STOP_NOT_IDEMPOTENT);
}
END_TEST

START_TEST(an_enforced_request_falls_back_only_if_it_was_never_sent)
{
    const struct result unsent = {.failure = FAILURE_DNS};
    outcome_set_add(&world.policy.retry.unprocessed_statuses, 429);
    world.policy.retry.max_retries = 1;
    struct call *call = call_with(enforced(PUT), _i == 0 ? unsent : status(429));
    pass(SECOND_US);
    call_finish(call, 0, unsent);
    ASSERT_END(call, RETRY_FAIL, 2, STOP_MAX_RETRIES);
    ck_assert_int_eq(retry_may_fall_back(&call->retry, world.now_us), _i == 0);
}
END_TEST

START_TEST(a_try_is_one_attempt)
{
    world.policy.hedge.after_us = MS;
    struct call *call = call_start(background());
    pass(SECOND_US);
    ck_assert_int_eq(call->sends, 1);
    call_finish(call, 0, STALE);
    ASSERT_END(call, RETRY_FAIL, 1, STOP_MAX_RETRIES);
    ck_assert(!retry_may_fall_back(&call->retry, world.now_us));
    ASSERT_END(call_with(background(), REFUSED), RETRY_FAIL, 1, STOP_MAX_RETRIES);
}
END_TEST

START_TEST(failed_tries_hold_up_no_live_request)
{
    const struct result results[] = {status(500), REFUSED, status_with_wait(429, SECOND_US)};
    world_init_auto();
    world.policy.retry.restart_grace_us = 0;
    world.policy.protection.throttle.enabled = true;
    world_restart_protection();
    fail_times(200, background(), results[_i]);
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
    ck_assert_int_eq(view().active, 0);
    ck_assert_int_eq(call_start(on_route(POST))->sends, 1);
}
END_TEST

START_TEST(a_try_passes_a_route_that_is_shut_out)
{
    fail_times(20, on_route(POST), status(500));
    ASSERT_END(call_start(on_route(POST)), RETRY_FAIL, 0, STOP_BREAKER_OPEN);
    ASSERT_END(call_with(background(), status(200)), RETRY_COMMIT, 1, STOP_NONE);
    ASSERT_END(call_start(on_route(POST)), RETRY_FAIL, 0, STOP_BREAKER_OPEN);
}
END_TEST

START_TEST(a_try_obeys_the_upstreams_breaker_and_can_close_it)
{
    fail_times(20, POST, status(500));
    struct call *call = call_start(background());
    ASSERT_END(call, RETRY_FAIL, 0, STOP_BREAKER_OPEN);
    pass(call->end.delay_us);
    fail_times(1, background(), REFUSED);
    ck_assert_int_eq(view().breaker, BREAKER_OPEN);
    pass(2 * SECOND_US);
    fail_times(1, background(), status(500));
    ck_assert_int_eq(view().breaker, BREAKER_HALF_OPEN);
    call_with(background(), status(200));
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
}
END_TEST

START_TEST(a_try_stays_away_for_a_hold)
{
    world_init_auto();
    call_with(on_route(GET), status_with_wait(429, 5 * SECOND_US));
    struct call *call = call_start(background());
    ASSERT_END(call, RETRY_FAIL, 0, STOP_THROTTLED);
    ck_assert_int_ge(call->end.delay_us, 5 * SECOND_US);
}
END_TEST

START_TEST(tries_leave_places_for_live_requests)
{
    world.policy.protection.limits.max_concurrent = 4;
    world_restart_protection();
    struct call *first = call_start(background());
    ck_assert_int_eq(call_start(background())->sends, 1);
    ASSERT_END(call_start(background()), RETRY_FAIL, 0, STOP_OVERLOADED);
    call_free(first);
    struct call *live = call_start(GET);
    call_start(GET);
    ASSERT_END(call_start(background()), RETRY_FAIL, 0, STOP_OVERLOADED);
    call_free(live);
    ck_assert_int_eq(call_start(background())->sends, 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_loop_test(tests, an_enforced_request_is_never_resent_once_it_may_have_run, 0, 4);
    tcase_add_test(tests, an_enforced_request_is_retried_when_nothing_ran);
    tcase_add_loop_test(tests, an_enforced_request_falls_back_only_if_it_was_never_sent, 0, 2);
    tcase_add_test(tests, a_try_is_one_attempt);
    tcase_add_loop_test(tests, failed_tries_hold_up_no_live_request, 0, 3);
    tcase_add_test(tests, a_try_passes_a_route_that_is_shut_out);
    tcase_add_test(tests, a_try_obeys_the_upstreams_breaker_and_can_close_it);
    tcase_add_test(tests, a_try_stays_away_for_a_hold);
    tcase_add_test(tests, tries_leave_places_for_live_requests);
}
