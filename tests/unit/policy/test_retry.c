/* One request's way through the machine: the tests for a retry, and its clocks. */
#include "driver.h"

START_TEST(a_failure_is_retried_after_its_delay)
{
    struct call *call = call_with(GET, status(503));
    pass(100 * MS - 1);
    ck_assert_int_eq(call->sends, 1);
    pass(1);
    ck_assert_int_eq(call->sent.kind, SEND_RETRY);
    ck_assert_int_eq(call->sent.number, 1);
    call_finish(call, 0, status(200));
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_NONE);
    ck_assert(call->retry.succeeded);
}
END_TEST

START_TEST(other_outcomes_are_just_the_answer)
{
    ASSERT_END(call_with(GET, status(404)), RETRY_COMMIT, 1, STOP_NONE);
    ASSERT_END(call_with(GET, status(500)), RETRY_COMMIT, 1, STOP_NONE);
    ASSERT_END(call_with(GET, (struct result){.failure = FAILURE_CERTIFICATE}), RETRY_FAIL, 1,
               STOP_NONE);
    ASSERT_END(call_with(GET, (struct result){.failure = FAILURE_DENIED}), RETRY_FAIL, 0,
               STOP_NONE);
    ASSERT_END(call_with(GET, (struct result){.failure = FAILURE_SHORTAGE}), RETRY_FAIL, 0,
               STOP_OVERLOADED);
}
END_TEST

/* Round n makes test n and all later ones fail. */
START_TEST(the_first_test_that_fails_is_the_stop_reason)
{
    enum stop stop = _i;
    world.policy.retry.max_retries = stop <= STOP_MAX_RETRIES ? 0 : 1;
    world.policy.retry.max_retry_after_us = stop <= STOP_RETRY_AFTER ? MS : SECOND_US;
    world.policy.timeouts.total_us = stop <= STOP_DEADLINE ? SECOND_US : NEVER_US;
    world.policy.protection.breaker.consecutive_failures = stop <= STOP_BREAKER_OPEN ? 1 : 2;
    world.policy.protection.budget.burst = 0;
    world_restart_protection();
    struct call *call = call_start(stop <= STOP_NOT_IDEMPOTENT ? POST : PUT);
    if (stop <= STOP_BODY_TOO_LARGE) {
        retry_on_body_lost(&call->retry);
    }
    enum advice advice = stop == STOP_TOLD_NOT_TO ? ADVICE_STOP : ADVICE_NONE;
    call_finish(call, 0,
                (struct result){.status = 503, .advice = advice, .retry_after_us = SECOND_US});
    ASSERT_END(call, RETRY_COMMIT, 1, stop);
}
END_TEST

START_TEST(a_post_is_retried_only_on_evidence)
{
    outcome_set_add(&world.policy.retry.unprocessed_statuses, 421);
    ck_assert(!call_with(POST, (struct result){.failure = FAILURE_DNS})->ended);
    ck_assert(!call_with(POST, status(421))->ended);
    ck_assert(!call_with(POST, (struct result){.status = 409, .advice = ADVICE_RETRY})->ended);
    ck_assert(!call_with(KEYED_POST, RESET)->ended);
    ASSERT_END(call_with(POST, RESET), RETRY_FAIL, 1, STOP_NOT_IDEMPOTENT);

    struct call *call = call_start(POST);
    call_reach(call, 0, PHASE_SENDING);
    call_finish(call, 0, (struct result){.failure = FAILURE_RESET});
    ASSERT_END(call, RETRY_FAIL, 1, STOP_NOT_IDEMPOTENT);
}
END_TEST

START_TEST(a_conditional_write_is_retried_only_after_a_response)
{
    ck_assert(!call_with(CONDITIONAL_PUT, status(503))->ended);
    ASSERT_END(call_with(CONDITIONAL_PUT, RESET), RETRY_FAIL, 1, STOP_NOT_IDEMPOTENT);
    ASSERT_END(call_with(CONDITIONAL_PUT, STALE), RETRY_FAIL, 1, STOP_NOT_IDEMPOTENT);
}
END_TEST

START_TEST(a_write_that_may_have_run_is_in_doubt)
{
    ck_assert(call_with(PUT, RESET)->retry.in_doubt);
    ck_assert(call_with(PUT, STALE)->retry.in_doubt);
    ck_assert(call_with(PUT, status(504))->retry.in_doubt);
    ck_assert(!call_with(PUT, status(503))->retry.in_doubt);
    ck_assert(!call_with(PUT, (struct result){.failure = FAILURE_DNS})->retry.in_doubt);
    ck_assert(!call_with(GET, RESET)->retry.in_doubt);
}
END_TEST

START_TEST(a_409_is_retried_only_while_an_attempt_is_in_doubt)
{
    ASSERT_END(call_with(KEYED_POST, status(409)), RETRY_COMMIT, 1, STOP_NONE);
    struct call *call = call_with(KEYED_POST, RESET);
    pass(100 * MS);
    call_finish(call, 0, status(409));
    pass(100 * MS);
    call_finish(call, 0, status(200));
    ASSERT_END(call, RETRY_COMMIT, 3, STOP_NONE);
}
END_TEST

START_TEST(the_upstream_sets_the_wait)
{
    for (int i = 0; i < 50; i++) {
        struct call *call =
            call_with(GET, (struct result){.status = 429, .retry_after_us = SECOND_US});
        REQUIRE(call->backoff_us >= SECOND_US && call->backoff_us <= 1200 * MS);
    }
    ck_assert_int_eq(call_with(GET, status(429))->backoff_us, 500 * MS);
    world.policy.retry.max_retry_after_us = NEVER_US;
    ASSERT_END(call_with(GET, (struct result){.status = 429, .retry_after_us = NEVER_US}),
               RETRY_COMMIT, 1, STOP_RETRY_AFTER);
}
END_TEST

START_TEST(a_stale_connection_is_resent_once_for_free)
{
    world.policy.retry.max_retries = 0;
    struct call *call = call_with(GET, STALE);
    ck_assert_int_eq(call->sent.kind, SEND_STALE);
    ck_assert(call->sent.fresh && call->sent.number == 0);
    ck_assert(view().tokens == 100 && view().active == 1);
    call_finish(call, 0, STALE);
    ASSERT_END(call, RETRY_FAIL, 1, STOP_MAX_RETRIES);
    ASSERT_END(call_with(POST, (struct result){.status = 408, .stale = true}), RETRY_COMMIT, 1,
               STOP_NONE);
}
END_TEST

START_TEST(a_stale_408_that_asks_for_a_wait_is_retried_once_after_it)
{
    struct result put_off = {.status = 408, .stale = true, .retry_after_us = SECOND_US};
    struct call *call = call_with(GET, put_off);
    ck_assert_int_ge(call->backoff_us, SECOND_US);
    pass(call->backoff_us);
    call_finish(call, 0, put_off);
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_NONE);
    ASSERT_END(call_with(POST, put_off), RETRY_COMMIT, 1, STOP_NOT_IDEMPOTENT);
}
END_TEST

START_TEST(the_attempt_timeout_runs_from_the_last_byte_to_the_head)
{
    world.policy.timeouts.attempt_us = SECOND_US;
    struct call *call = call_start(GET);
    call_reach(call, 0, PHASE_SENDING);
    pass(5 * SECOND_US);
    call_reach(call, 0, PHASE_AWAITING);
    pass(SECOND_US - 1);
    ck_assert(call->busy[0]);
    pass(1);
    ck_assert(!call->busy[0] && call->retry.last.failure == FAILURE_TIMEOUT);
    pass(100 * MS);
    call_reach(call, 0, PHASE_AWAITING);
    call_reach(call, 0, PHASE_RECEIVING);
    pass(5 * SECOND_US);
    ck_assert(call->busy[0] && call->sends == 2);
}
END_TEST

START_TEST(the_deadline_ends_an_attempt_without_blaming_the_upstream)
{
    world.policy.protection.breaker.consecutive_failures = 1;
    world_restart_protection();
    struct request_facts facts = PUT;
    facts.timeout_us = 800 * MS;
    struct call *call = call_start(facts);
    call_reach(call, 0, PHASE_AWAITING);
    pass(800 * MS);
    ASSERT_END(call, RETRY_FAIL, 1, STOP_DEADLINE);
    ck_assert(call->retry.in_doubt && call->retry.last.failure == FAILURE_TIMEOUT);
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
    facts.timeout_us = 0;
    ASSERT_END(call_start(facts), RETRY_FAIL, 0, STOP_DEADLINE);
}
END_TEST

START_TEST(the_deadline_stands_still_while_the_client_is_slow)
{
    world.policy.timeouts.total_us = SECOND_US;
    struct call *call = call_start(PUT);
    pass(300 * MS);
    retry_on_upload(&call->retry, UPLOAD_STARVED, world.now_us);
    pass(60 * SECOND_US);
    retry_on_upload(&call->retry, UPLOAD_WHOLE, world.now_us);
    call_run(call);
    ck_assert_int_eq(retry_time_left_us(&call->retry, world.now_us), 700 * MS);
    pass(700 * MS);
    ASSERT_END(call, RETRY_FAIL, 1, STOP_DEADLINE);
}
END_TEST

static struct call *after_fin(struct call *call)
{
    retry_on_client_fin(&call->retry, world.now_us);
    call_run(call);
    return call;
}

START_TEST(a_fin_ends_retries)
{
    ASSERT_END(after_fin(call_with(GET, status(503))), RETRY_FAIL, 1, STOP_CLIENT_LEFT);
    struct call *call = after_fin(call_start(GET));
    call_finish(call, 0, STALE);
    call_finish(call, 0, status(503));
    ASSERT_END(call, RETRY_COMMIT, 1, STOP_CLIENT_LEFT);
}
END_TEST

START_TEST(after_a_fin_the_head_has_one_second)
{
    struct call *slow = after_fin(call_start(GET));
    struct call *held = after_fin(call_start(GET));
    pass(SECOND_US - 1);
    ck_assert(!slow->ended);
    call_reach(held, 0, PHASE_RECEIVING);
    pass(1);
    ASSERT_END(slow, RETRY_FAIL, 1, STOP_CLIENT_LEFT);
    ck_assert(!held->ended);
}
END_TEST

START_TEST(a_request_that_waited_past_a_fin_has_its_second_once_sent)
{
    call_free(call_with(GET, REFUSED));
    struct call *call = after_fin(call_start(POST));
    pass(900 * MS);
    call_reach(call, 0, PHASE_AWAITING);
    pass(SECOND_US - 1);
    ck_assert(!call->ended);
    pass(1);
    ASSERT_END(call, RETRY_FAIL, 1, STOP_CLIENT_LEFT);
}
END_TEST

START_TEST(a_probe_that_waits_for_its_client_makes_way_and_still_counts)
{
    world.policy.protection.breaker.consecutive_failures = 1;
    world_restart_protection();
    call_free(call_with(POST, status(500)));
    pass(SECOND_US);
    struct call *slow = call_start(POST);
    retry_on_upload(&slow->retry, UPLOAD_STARVED, world.now_us);
    call_run(slow);
    pass(SECOND_US - 1);
    ASSERT_END(call_start(GET), RETRY_FAIL, 0, STOP_BREAKER_OPEN);
    pass(1);
    ck_assert_int_eq(call_start(GET)->sends, 1);
    ASSERT_END(call_start(GET), RETRY_FAIL, 0, STOP_BREAKER_OPEN);
    call_finish(slow, 0, status(200));
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
}
END_TEST

START_TEST(a_cut_response_is_resumed_with_no_deadline)
{
    struct call *call = call_with(GET, status(200));
    pass(3600 * SECOND_US);
    call->ended = false;
    retry_on_cut(&call->retry, FAILURE_RESET);
    call_run(call);
    pass(100 * MS);
    ck_assert_int_eq(retry_time_left_us(&call->retry, world.now_us), NEVER_US);
    call_finish(call, 0, status(206));
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_NONE);
    ck_assert_int_eq(view().active, 1);
}
END_TEST

START_TEST(a_keyed_write_falls_back_only_if_no_answer_may_have_run_it)
{
    static const struct {
        int first, second;
        bool falls_back;
    } cases[] = {{500, 500, false}, {500, 429, false}, {503, 429, true}};
    world.policy.retry.max_retries = 1;
    outcome_set_add(&world.policy.retry.conditions, 500);
    struct call *call = call_with(KEYED_POST, status(cases[_i].first));
    pass(call->backoff_us);
    call_finish(call, 0, status(cases[_i].second));
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_MAX_RETRIES);
    ck_assert_int_eq(retry_may_fall_back(&call->retry, world.now_us), cases[_i].falls_back);
}
END_TEST

START_TEST(only_a_rules_stop_leads_to_the_fallback)
{
    struct result result = status(503);
    result.advice = ADVICE_STOP;
    result_apply_rule(&result, &(struct rule){.then = _i == 0 ? RULE_STOP : RULE_RETRY});
    struct call *call = call_with(PUT, result);
    ASSERT_END(call, RETRY_COMMIT, 1, STOP_TOLD_NOT_TO);
    ck_assert_int_eq(retry_may_fall_back(&call->retry, world.now_us), _i == 0);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init, NULL);
    tcase_add_test(tests, a_failure_is_retried_after_its_delay);
    tcase_add_test(tests, other_outcomes_are_just_the_answer);
    tcase_add_loop_test(tests, the_first_test_that_fails_is_the_stop_reason, STOP_TOLD_NOT_TO,
                        STOP_BUDGET + 1);
    tcase_add_test(tests, a_post_is_retried_only_on_evidence);
    tcase_add_test(tests, a_conditional_write_is_retried_only_after_a_response);
    tcase_add_test(tests, a_write_that_may_have_run_is_in_doubt);
    tcase_add_test(tests, a_409_is_retried_only_while_an_attempt_is_in_doubt);
    tcase_add_test(tests, the_upstream_sets_the_wait);
    tcase_add_test(tests, a_stale_connection_is_resent_once_for_free);
    tcase_add_test(tests, a_stale_408_that_asks_for_a_wait_is_retried_once_after_it);
    tcase_add_test(tests, the_attempt_timeout_runs_from_the_last_byte_to_the_head);
    tcase_add_test(tests, the_deadline_ends_an_attempt_without_blaming_the_upstream);
    tcase_add_test(tests, the_deadline_stands_still_while_the_client_is_slow);
    tcase_add_test(tests, a_fin_ends_retries);
    tcase_add_test(tests, after_a_fin_the_head_has_one_second);
    tcase_add_test(tests, a_request_that_waited_past_a_fin_has_its_second_once_sent);
    tcase_add_test(tests, a_probe_that_waits_for_its_client_makes_way_and_still_counts);
    tcase_add_test(tests, a_cut_response_is_resumed_with_no_deadline);
    tcase_add_loop_test(tests, a_keyed_write_falls_back_only_if_no_answer_may_have_run_it, 0, 3);
    tcase_add_loop_test(tests, only_a_rules_stop_leads_to_the_fallback, 0, 2);
}
