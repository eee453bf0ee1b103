/* What the machine does with a wait: a 429's hold, a 503's replica, and a key that is in use. */
#include "driver.h"

static struct request_facts of_caller(struct request_facts facts, uint64_t caller)
{
    facts.route = 100;
    facts.caller = facts.quota = 100 * caller;
    return facts;
}

static unsigned url_of(struct call *call)
{
    return retry_slot(&call->retry, call->sent.slot)->replica->url->index;
}

static int count_serving(void)
{
    int count = 0;
    LIST_EACH (node, &world.replicas->replicas) {
        count += replica_is_serving(CONTAINER_OF(node, struct replica, link));
    }
    return count;
}

static void use_urls(size_t count)
{
    world.url_count = count;
    world_restart_protection();
}

START_TEST(a_retry_that_waits_in_the_hold_is_free_and_earns_no_refund)
{
    world.policy.protection.budget.min_per_second = 0;
    world.policy.protection.budget.refund = true;
    world_restart_protection();
    call_free(call_with(GET, status(503)));
    struct call *call = call_with(of_caller(GET, 1), status_with_wait(429, SECOND_US));
    ck_assert(call->backoff_free && view().tokens == 99);
    pass(2 * SECOND_US);
    call_finish(call, 0, status(200));
    ASSERT_END(call, RETRY_COMMIT, 2, STOP_NONE);
    call_free(call);
    ck_assert_double_eq(view().tokens, 99.5);
}
END_TEST

START_TEST(any_other_retry_after_a_wait_costs_a_token)
{
    world.policy.protection.budget.ratio = _i == 0 ? 0.5 : AUTO;
    world.policy.protection.throttle.hold = _i != 1;
    world_restart_protection();
    struct result result = status_with_wait(_i == 2 ? 503 : 429, _i == 3 ? 0 : SECOND_US);
    struct call *call = call_with(of_caller(GET, 1), result);
    ck_assert(call->retry.retries == 1 && !call->backoff_free && view().tokens == 99);
}
END_TEST

START_TEST(free_retries_still_end_at_max_retries)
{
    struct call *call = call_start(of_caller(GET, 1));
    while (!call->ended) {
        call_finish(call, 0, status_with_wait(429, 100 * MS));
        pass(SECOND_US);
    }
    ASSERT_END(call, RETRY_COMMIT, 6, STOP_MAX_RETRIES);
}
END_TEST

START_TEST(the_hold_keeps_one_callers_requests_and_refuses_the_hurried)
{
    call_with(of_caller(POST, 1), status_with_wait(429, 10 * SECOND_US));
    struct request_facts hurried = of_caller(GET, 1);
    hurried.timeout_us = 9 * SECOND_US;
    struct call *refused = call_start(hurried);
    ASSERT_END(refused, RETRY_FAIL, 0, STOP_THROTTLED);
    ck_assert_int_eq(refused->end.delay_us, 10 * SECOND_US);

    struct call *held = call_start(of_caller(POST, 1));
    ck_assert_int_eq(call_start(of_caller(POST, 2))->sends, 1);
    pass(10 * SECOND_US - 1);
    ck_assert(held->sends == 0 && view().held == 1);
    pass(1);
    ck_assert(held->sends == 1 && view().held == 0);
}
END_TEST

START_TEST(a_503_that_names_a_wait_goes_at_once_to_another_replica)
{
    use_urls(2);
    struct call *call = call_start(GET);
    unsigned resting = url_of(call);
    call_finish(call, 0, status_with_wait(503, 3600 * SECOND_US));
    ck_assert(call->sends == 2 && url_of(call) != resting);
    pass(30 * SECOND_US - 1);
    ck_assert_uint_ne(url_of(call_start(POST)), resting);
    pass(1);
    ck_assert_uint_eq(url_of(call_start(POST)), resting);
}
END_TEST

START_TEST(the_last_replicas_wait_and_any_429s_is_waited_out)
{
    use_urls(2);
    struct call *call = call_with(GET, status_with_wait(_i == 0 ? 503 : 429, 5 * SECOND_US));
    if (_i == 0) {
        call_finish(call, 0, status_with_wait(503, 5 * SECOND_US));
    }
    ck_assert(!call->busy[0] && !call->ended);
    ck_assert_int_ge(call->backoff_us, 5 * SECOND_US);
}
END_TEST

START_TEST(one_call_sets_only_one_replica_aside)
{
    use_urls(4);
    struct call *call = call_with(GET, status_with_wait(503, 5 * SECOND_US));
    call_finish(call, 0, status_with_wait(503, 5 * SECOND_US));
    ck_assert_int_eq(call->sends, 2);
    ck_assert_int_ge(call->backoff_us, 5 * SECOND_US);
    ck_assert_int_eq(count_serving(), 3);
}
END_TEST

START_TEST(a_replica_that_never_answers_is_set_aside)
{
    use_urls(3);
    struct request_facts facts = of_caller(_i == 2 ? GET : POST, 1);
    facts.timeout_us = _i == 1 ? SECOND_US : NEVER_US;
    int unanswered = 0;
    for (int i = 0; i < 30 && count_serving() == 3; i++) {
        struct call *call = call_start(facts);
        call_reach(call, 0, PHASE_AWAITING);
        if (url_of(call) != 2) {
            call_finish(call, 0, status(200));
        } else if (_i == 2) {
            while (!call->busy[1]) {
                pass(SECOND_US);
            }
            call_finish(call, 1, status(200));
        } else {
            pass(SECOND_US); /* and then the client leaves, unless its deadline has ended it */
        }
        unanswered += call->sends > 1 || !call->retry.succeeded;
        call_free(call);
    }
    ck_assert_int_eq(count_serving(), 2);
    ck_assert_int_eq(unanswered, 3);
}
END_TEST

START_TEST(clients_that_leave_every_replica_set_none_aside)
{
    use_urls(3);
    call_free(call_with(of_caller(POST, 1), status(200)));
    for (int i = 0; i < 30; i++) {
        struct call *call = call_start(of_caller(POST, 1));
        pass(SECOND_US);
        call_free(call);
        ck_assert_int_eq(count_serving(), 3);
    }
}
END_TEST

START_TEST(a_request_that_waited_for_a_place_heeds_a_hold_that_began_meanwhile)
{
    world.policy.protection.limits.max_concurrent = 1;
    world_restart_protection();
    struct call *first = call_start(of_caller(POST, 1));
    struct call *same = call_start(of_caller(POST, 1));
    struct call *other = call_start(of_caller(POST, 2));
    call_finish(first, 0, status_with_wait(429, SECOND_US));
    call_free(first);
    settle();
    ck_assert(same->sends == 0 && view().held == 1);
    ck_assert_int_eq(other->sends, 1);
    call_free(other);
    pass(SECOND_US);
    ck_assert(same->sends == 1 && view().held == 0);
}
END_TEST

START_TEST(a_tunnel_to_a_dead_url_waits_and_fails_alone)
{
    struct request_facts tunnel = GET;
    tunnel.tunnel = true;
    tunnel.url_choice = URL_ONLY;
    world.policy.protection.breaker.consecutive_failures = 1;
    world.policy.protection.breaker.open_us = 20 * SECOND_US;
    use_urls(2);
    struct call *dead = call_with(tunnel, REFUSED);
    while (!dead->ended) {
        struct call *other = call_with(POST, status(200));
        ASSERT_END(other, RETRY_COMMIT, 1, STOP_NONE);
        call_free(other);
        pass(10 * MS);
        if (dead->busy[0]) {
            ck_assert_uint_eq(url_of(dead), 0);
            call_finish(dead, 0, REFUSED);
        }
    }
    ASSERT_END(call_start(tunnel), RETRY_FAIL, 0, STOP_BREAKER_OPEN);
    tunnel.url = 1;
    ASSERT_END(call_with(tunnel, status(200)), RETRY_COMMIT, 1, STOP_NONE);
    ck_assert_int_eq(view().whole_breaker, BREAKER_CLOSED);
}
END_TEST

START_TEST(the_409_to_a_request_in_doubt_is_waited_out_for_30_seconds)
{
    world.policy.retry.max_retries = 1;
    world.policy.backoff = (struct backoff_settings){
        .strategy = STRATEGY_EXPONENTIAL, .base_us = MS, .multiplier = 2, .max_us = 30 * SECOND_US};
    struct call *call = call_with(KEYED_POST, RESET);
    pass(call->backoff_us);
    int64_t began_us = world.now_us;
    for (call_finish(call, 0, status(409)); !call->ended; call_finish(call, 0, status(409))) {
        ck_assert_int_le(call->backoff_us, 2 * SECOND_US);
        pass(call->backoff_us);
    }
    ck_assert_int_eq(world.now_us - began_us, 30 * SECOND_US);
    ck_assert(call->end.verb == RETRY_COMMIT && call->retry.stop == STOP_MAX_RETRIES);
    ck_assert(call->retry.in_doubt);
}
END_TEST

START_TEST(waiting_out_a_409_uses_up_no_retries)
{
    world.policy.retry.max_retries = 2;
    struct call *call = call_with(KEYED_POST, RESET);
    static const int statuses[] = {409, 409, 409, 503, 503};
    for (size_t i = 0; i < COUNT_OF(statuses); i++) {
        pass(100 * MS);
        call_finish(call, 0, status(statuses[i]));
    }
    ASSERT_END(call, RETRY_COMMIT, 6, STOP_MAX_RETRIES);
}
END_TEST

START_TEST(with_no_retries_a_409_is_not_waited_out)
{
    world.policy.retry.max_retries = 0;
    struct call *call = call_with(KEYED_POST, STALE);
    call_finish(call, 0, status(409));
    ASSERT_END(call, RETRY_COMMIT, 1, STOP_MAX_RETRIES);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, world_init_auto, NULL);
    tcase_add_test(tests, a_retry_that_waits_in_the_hold_is_free_and_earns_no_refund);
    tcase_add_loop_test(tests, any_other_retry_after_a_wait_costs_a_token, 0, 4);
    tcase_add_test(tests, free_retries_still_end_at_max_retries);
    tcase_add_test(tests, the_hold_keeps_one_callers_requests_and_refuses_the_hurried);
    tcase_add_test(tests, a_503_that_names_a_wait_goes_at_once_to_another_replica);
    tcase_add_loop_test(tests, the_last_replicas_wait_and_any_429s_is_waited_out, 0, 2);
    tcase_add_test(tests, one_call_sets_only_one_replica_aside);
    tcase_add_loop_test(tests, a_replica_that_never_answers_is_set_aside, 0, 3);
    tcase_add_test(tests, clients_that_leave_every_replica_set_none_aside);
    tcase_add_test(tests, a_request_that_waited_for_a_place_heeds_a_hold_that_began_meanwhile);
    tcase_add_test(tests, a_tunnel_to_a_dead_url_waits_and_fails_alone);
    tcase_add_test(tests, the_409_to_a_request_in_doubt_is_waited_out_for_30_seconds);
    tcase_add_test(tests, waiting_out_a_409_uses_up_no_retries);
    tcase_add_test(tests, with_no_retries_a_409_is_not_waited_out);
}
