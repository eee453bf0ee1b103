/* Facts that change what an attempt counts as: its end, a refused stream, a single-use proof. */
#include "driver.h"

static void set_up(void)
{
    world_init();
    world.policy.protection.budget.min_per_second = 0;
    world.policy.protection.breaker.consecutive_failures = 3;
    world_restart_protection();
    call_free(call_with(GET, status(503)));
    call_free(call_with(GET, status(200)));
}

START_TEST(a_success_earns_at_the_end_of_its_response)
{
    double before = view().tokens;
    struct call *call = call_with(GET, status(200));
    ck_assert_double_eq(view().tokens, before);
    call_free(call);
    ck_assert_double_eq_tol(view().tokens, before + 0.1, 1e-9);
}
END_TEST

START_TEST(a_failure_or_a_status_at_the_end_overrules_the_head)
{
    double before = view().tokens;
    for (int i = 0; i < 3; i++) {
        ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
        struct call *call = call_with(GET, status(200));
        retry_on_end(&call->retry, _i == 0 ? RESET : status(503));
        call_free(call);
    }
    ck_assert_int_eq(view().breaker, BREAKER_OPEN);
    ck_assert_double_eq(view().tokens, before);
}
END_TEST

START_TEST(streams_that_are_cut_after_hours_open_no_breaker)
{
    struct call *streams[5];
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        streams[i] = call_with(GET, status(200));
    }
    pass(7200 * SECOND_US);
    for (size_t i = 0; i < COUNT_OF(streams); i++) {
        retry_on_end(&streams[i]->retry, RESET);
        call_free(streams[i]);
    }
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
}
END_TEST

START_TEST(sent_can_be_taken_back)
{
    struct result refused = STALE;
    refused.refused_stream = true;
    double before = view().tokens;
    struct call *call = call_start(POST);
    call_reach(call, 0, PHASE_AWAITING);
    call_finish(call, 0, refused);
    ck_assert(call->sends == 2 && call->sent.kind == SEND_STALE);
    call_finish(call, 0, status(200));
    ASSERT_END(call, RETRY_COMMIT, 1, STOP_NONE);
    ck_assert(!call->retry.in_doubt && view().tokens == before);
}
END_TEST

START_TEST(a_single_use_proof_goes_again_only_if_it_never_left)
{
    struct request_facts proof = GET;
    proof.single_use = true;
    struct result invited = status(503);
    invited.advice = ADVICE_RETRY;
    world.policy.protection.breaker.enabled = false;
    world.policy.hedge.after_us = MS;
    world_restart_protection();
    ASSERT_END(call_with(proof, invited), RETRY_COMMIT, 1, STOP_NOT_IDEMPOTENT);
    ASSERT_END(call_with(proof, STALE), RETRY_FAIL, 1, STOP_NOT_IDEMPOTENT);

    struct call *call = call_with(proof, (struct result){.failure = FAILURE_DNS});
    pass(SECOND_US);
    ck_assert(call->sends == 2 && call->sent.kind == SEND_RETRY);
}
END_TEST

START_TEST(a_failure_that_another_request_has_counted_is_retried_and_not_counted)
{
    for (int i = 0; i < 10; i++) {
        struct result shared = {.failure = FAILURE_DNS, .shared = true};
        ck_assert_int_eq(call_with(POST, shared)->retry.retries, 1);
    }
    ck_assert_int_eq(view().breaker, BREAKER_CLOSED);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, a_success_earns_at_the_end_of_its_response);
    tcase_add_loop_test(tests, a_failure_or_a_status_at_the_end_overrules_the_head, 0, 2);
    tcase_add_test(tests, streams_that_are_cut_after_hours_open_no_breaker);
    tcase_add_test(tests, sent_can_be_taken_back);
    tcase_add_test(tests, a_single_use_proof_goes_again_only_if_it_never_left);
    tcase_add_test(tests, a_failure_that_another_request_has_counted_is_retried_and_not_counted);
}
