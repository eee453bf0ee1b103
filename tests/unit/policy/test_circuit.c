/* Which traffic the breakers shut out, and which they leave alone. */
#include "../suite.h"

#include "base/hash.h"
#include "policy/circuit.h"

enum {
    RUN = 20,
    GOOD = 5000, /* a route or caller that no test breaks */
};

static const struct breaker_settings settings = {
    .enabled = true,
    .consecutive_failures = RUN,
    .failure_ratio = 0.8,
    .min_requests = RUN,
    .window_us = 10 * SECOND_US,
    .open_us = AUTO,
    .max_open_us = AUTO,
    .probes = 1,
};
static struct scope_table table;
static struct scope upstream;
static struct rng rng;
static int64_t now_us;

struct attempt {
    struct circuit circuit;
    struct circuit_tickets tickets;
};

static void set_up(void)
{
    scope_table_init(&table, &settings, NULL);
    scope_init(&upstream, SCOPE_UPSTREAM, 0, &settings);
    rng = (struct rng){1};
    now_us = SECOND_US;
}

static void tear_down(void)
{
    scope_table_fini(&table);
}

static bool begin(struct attempt *attempt, int route, int caller)
{
    circuit_init(&attempt->circuit, &table, &upstream, hash_combine(1, (uint64_t)route),
                 hash_combine(2, (uint64_t)caller));
    if (!circuit_allows(&attempt->circuit, true, now_us)) {
        circuit_fini(&attempt->circuit, now_us);
        return false;
    }
    attempt->tickets = circuit_admit(&attempt->circuit, true, now_us);
    return true;
}

static void end(struct attempt *attempt, enum circuit_result result)
{
    circuit_record(&attempt->circuit, &attempt->tickets, result, now_us, &rng);
    circuit_fini(&attempt->circuit, now_us);
}

/* Whether the request was let through. */
static bool request(int route, int caller, enum circuit_result result)
{
    struct attempt attempt;
    bool allowed = begin(&attempt, route, caller);
    if (allowed) {
        end(&attempt, result);
    }
    return allowed;
}

static void repeat(int count, int route, int caller, enum circuit_result result)
{
    for (int i = 0; i < count; i++) {
        ck_assert(request(route, caller, result));
    }
}

START_TEST(one_callers_failures_on_one_route_shut_out_nothing_else)
{
    repeat(RUN, 1, 1, CIRCUIT_FAILURE);
    ck_assert(!request(1, 1, CIRCUIT_SUCCESS));
    ck_assert(request(1, GOOD, CIRCUIT_SUCCESS));
    ck_assert(request(GOOD, 1, CIRCUIT_SUCCESS));
    ck_assert_int_eq(upstream.breaker.state, BREAKER_CLOSED);
}
END_TEST

START_TEST(connect_failures_shut_out_everything)
{
    repeat(RUN, 1, 1, CIRCUIT_UNREACHABLE);
    ck_assert(!request(GOOD, GOOD, CIRCUIT_SUCCESS));
}
END_TEST

START_TEST(an_outage_across_a_thousand_flows_is_shut_out_as_one)
{
    for (int i = 0; i < 1000; i++) {
        ck_assert(request(i, i, CIRCUIT_SUCCESS));
    }
    int sent = 0;
    for (int i = 0; i < 1000; i++) {
        sent += request(i, i, CIRCUIT_FAILURE);
    }
    ck_assert_int_le(sent, 2 * RUN);
}
END_TEST

START_TEST(a_flow_that_worked_while_a_thousand_others_broke_is_still_served)
{
    for (int i = 0; i < 1000; i++) {
        ck_assert(request(i, 1, CIRCUIT_SUCCESS));
    }
    for (int i = 0; i < 1000; i++) {
        request(i, 1, CIRCUIT_FAILURE);
        if (i % 50 == 1) {
            ck_assert(request(GOOD, 1, CIRCUIT_SUCCESS));
        }
    }
}
END_TEST

START_TEST(one_in_a_hundred_refusals_finds_the_recovery)
{
    repeat(RUN, 1, 1, CIRCUIT_FAILURE);
    int refused = 0;
    while (refused < 1000 && !request(1, 1, CIRCUIT_SUCCESS)) {
        refused++;
    }
    ck_assert_int_eq(refused, 100);
    repeat(10, 1, 1, CIRCUIT_SUCCESS);
}
END_TEST

/* One in `every` of a batch fails before any of the others is answered. */
static bool batch_opens_it(int every)
{
    static struct attempt batch[300];
    for (int i = 0; i < 300; i++) {
        ck_assert(begin(&batch[i], 1, 1));
    }
    for (int i = 0; i < 300; i += every) {
        end(&batch[i], CIRCUIT_FAILURE);
    }
    bool open = !request(1, 1, CIRCUIT_CANCELLED);
    for (int i = 0; i < 300; i++) {
        if (i % every != 0) {
            end(&batch[i], CIRCUIT_SUCCESS);
        }
    }
    return open;
}

START_TEST(quick_failures_among_slow_answers_count_only_for_their_share)
{
    ck_assert_int_eq(batch_opens_it(_i), _i == 1);
}
END_TEST

START_TEST(the_first_of_the_slow_answers_do_not_let_the_ratio_open_it)
{
    static struct attempt batch[100];
    for (int i = 0; i < 100; i++) {
        ck_assert(begin(&batch[i], 1, 1));
    }
    for (int i = 0; i < 100; i++) {
        end(&batch[99 - i], i < 17 ? CIRCUIT_FAILURE : CIRCUIT_SUCCESS);
        repeat(i == 18, 1, 1, CIRCUIT_FAILURE);
    }
    ck_assert(request(1, 1, CIRCUIT_SUCCESS));
}
END_TEST

START_TEST(long_polls_from_before_an_outage_do_not_keep_it_closed)
{
    static struct attempt polls[100];
    for (int i = 0; i < 100; i++) {
        ck_assert(begin(&polls[i], 1, 1));
    }
    repeat(1, 1, 1, CIRCUIT_SUCCESS);
    repeat(RUN - 1, 1, 1, CIRCUIT_FAILURE);
    ck_assert(!request(1, 1, CIRCUIT_SUCCESS));
    for (int i = 0; i < 100; i++) {
        end(&polls[i], CIRCUIT_CANCELLED);
    }
}
END_TEST

START_TEST(a_slow_probe_still_counts_after_a_quick_one_has_failed)
{
    repeat(RUN, 1, 1, CIRCUIT_FAILURE);
    struct attempt slow;
    now_us += SECOND_US;
    ck_assert(begin(&slow, 1, 1));
    now_us += SECOND_US;
    repeat(1, 1, 1, CIRCUIT_FAILURE);
    ck_assert(!request(1, 1, CIRCUIT_SUCCESS));
    end(&slow, CIRCUIT_SUCCESS);
    repeat(10, 1, 1, CIRCUIT_SUCCESS);
}
END_TEST

START_TEST(the_table_is_bounded_and_forgets_the_unused)
{
    for (int i = 0; i < SCOPES_PER_UPSTREAM; i++) {
        request(i, i, CIRCUIT_SUCCESS);
    }
    ck_assert_uint_eq(table.by_id.count, SCOPES_PER_UPSTREAM);
    scope_table_sweep(&table, now_us + 300 * SECOND_US);
    ck_assert_uint_eq(table.by_id.count, 0);
}
END_TEST

START_TEST(streams_that_are_dropped_at_once_are_one_event)
{
    struct breaker breaker;
    struct breaker_ticket tickets[2 * RUN];
    breaker_init(&breaker, &settings);
    for (int round = 0; round < 2; round++) {
        ck_assert_int_eq(breaker.state, BREAKER_CLOSED);
        for (int i = 0; i < 2 * RUN; i++) {
            tickets[i] = breaker_admit(&breaker, true, PRECEDENT_NONE, now_us);
            breaker_on_success(&breaker, &tickets[i], false, now_us);
        }
        now_us += SECOND_US;
        for (int i = 0; i < 2 * RUN; i++) {
            breaker_on_cut(&breaker, &tickets[i], now_us, &rng);
        }
    }
    ck_assert_int_eq(breaker.state, BREAKER_OPEN);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, one_callers_failures_on_one_route_shut_out_nothing_else);
    tcase_add_test(tests, connect_failures_shut_out_everything);
    tcase_add_test(tests, an_outage_across_a_thousand_flows_is_shut_out_as_one);
    tcase_add_test(tests, a_flow_that_worked_while_a_thousand_others_broke_is_still_served);
    tcase_add_test(tests, one_in_a_hundred_refusals_finds_the_recovery);
    tcase_add_test(tests, the_first_of_the_slow_answers_do_not_let_the_ratio_open_it);
    tcase_add_test(tests, long_polls_from_before_an_outage_do_not_keep_it_closed);
    tcase_add_test(tests, a_slow_probe_still_counts_after_a_quick_one_has_failed);
    tcase_add_test(tests, the_table_is_bounded_and_forgets_the_unused);
    tcase_add_loop_test(tests, quick_failures_among_slow_answers_count_only_for_their_share, 1, 11);
    tcase_add_test(tests, streams_that_are_dropped_at_once_are_one_event);
}
