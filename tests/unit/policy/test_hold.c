/* When held requests leave, in which order, and how well their pace fits the limit. */
#include "../suite.h"

#include "policy/hold.h"

enum {
    ID = 7,
    WAITERS = 8000,
    QUOTA = 50,
};
#define PATIENCE_US (60 * SECOND_US)

static struct hold_table table;
static struct waiter waiters[WAITERS];
static int joined, granted;
static int64_t now_us;

static void set_up(void)
{
    hold_table_init(&table, NULL);
    joined = granted = 0;
    now_us = 0;
}

static struct hold *held(void)
{
    return hold_find(&table, ID, now_us);
}

static void tear_down(void)
{
    while (table.waiting > 0) {
        hold_leave(&table, held(), waiter_first(&held()->queue));
    }
    hold_table_fini(&table);
}

static void on_wake(struct waiter *waiter)
{
    granted += waiter->answer == ANSWER_GRANTED;
}

static void limit(int64_t wait_us)
{
    ck_assert(hold_on_limit(&table, ID, wait_us, PATIENCE_US, now_us));
}

/* Whether the 429 paused anything. */
static bool refuse(void)
{
    return hold_on_limit(&table, ID, SECOND_US, PATIENCE_US, now_us);
}

static void join(int count)
{
    for (int i = 0; i < count; i++, joined++) {
        waiters[joined] = (struct waiter){.wake = on_wake, .arrived_us = joined};
        hold_join(&table, held(), &waiters[joined]);
    }
}

/* Moves the clock by a millisecond, and returns how many have left. */
static int tick(void)
{
    int before = granted;
    now_us += MILLISECOND_US;
    if (table.waiting > 0) {
        hold_poll(&table, held(), waiter_first(&held()->queue), now_us);
    }
    return granted - before;
}

static void pass_ms(int count)
{
    for (int i = 0; i < count; i++) {
        tick();
    }
}

START_TEST(requests_wait_until_the_end_and_then_leave_oldest_first)
{
    limit(SECOND_US);
    ck_assert_ptr_null(hold_find(&table, ID + 1, now_us));
    ck_assert(!hold_lets_pass(held(), now_us));
    join(10);
    pass_ms(999);
    ck_assert_int_eq(granted, 0);
    ck_assert_int_eq(tick(), 1);
    ck_assert_int_eq(waiters[0].answer, ANSWER_GRANTED);
    pass_ms(500);
    ck_assert_int_eq(granted, 10);
    pass_ms(2000);
    ck_assert_ptr_null(held());
}
END_TEST

START_TEST(a_queue_that_keeps_growing_serves_its_newest)
{
    for (int second = 0; second < 6; second++) {
        while (!refuse()) {
        }
        join(1000);
        pass_ms(1010);
    }
    ck_assert_int_eq(waiters[joined - 1].answer, ANSWER_GRANTED);
    ck_assert_int_eq(waiters[joined / 2 - 500].answer, ANSWER_PENDING);
}
END_TEST

START_TEST(waiters_are_refused_once_nothing_has_been_accepted_for_too_long)
{
    limit(PATIENCE_US);
    join(1);
    now_us += PATIENCE_US;
    limit(PATIENCE_US);
    ck_assert_int_eq(waiters[0].answer, ANSWER_REFUSED);
}
END_TEST

START_TEST(a_window_is_well_used_though_each_429_takes_a_while_to_arrive)
{
    enum {
        SECONDS = 60,
        DELAY_MS = 100
    };
    int refusals_due[DELAY_MS] = {0};
    int used[SECONDS + 1] = {0};
    int accepted = 0;
    limit(SECOND_US);
    for (int ms = 0; ms < SECONDS * 1000; ms++) {
        join(ms % 10 == 0);
        for (int *due = &refusals_due[ms % DELAY_MS]; *due > 0; --*due) {
            refuse();
        }
        for (int sent = tick(); sent > 0; sent--) {
            bool fits = ++used[now_us / SECOND_US] <= QUOTA;
            accepted += fits;
            refusals_due[ms % DELAY_MS] += !fits;
        }
    }
    ck_assert_int_ge(accepted, SECONDS * QUOTA * 9 / 10);
    ck_assert_int_le(granted, accepted * 11 / 10);
}
END_TEST

START_TEST(sparse_429s_pause_nothing_until_they_come_thick)
{
    limit(SECOND_US);
    pass_ms(1000);
    for (int i = 1; i <= 500; i++) {
        join(1);
        pass_ms(10);
        ck_assert(i % 50 != 0 || !refuse());
    }
    ck_assert_int_ge(granted, 490);
    ck_assert(refuse() || refuse() || refuse());
}
END_TEST

START_TEST(clearing_lets_all_go)
{
    limit(SECOND_US);
    join(10);
    hold_table_clear(&table);
    ck_assert_int_eq(granted, 10);
    ck_assert_ptr_null(held());
}
END_TEST

START_TEST(the_table_is_bounded)
{
    for (uint64_t id = 0; id < UINT64_C(2) * HOLDS_PER_UPSTREAM; id++) {
        ck_assert(hold_on_limit(&table, id, SECOND_US, PATIENCE_US, now_us));
    }
    ck_assert_uint_eq(table.by_id.count, HOLDS_PER_UPSTREAM);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, requests_wait_until_the_end_and_then_leave_oldest_first);
    tcase_add_test(tests, a_queue_that_keeps_growing_serves_its_newest);
    tcase_add_test(tests, waiters_are_refused_once_nothing_has_been_accepted_for_too_long);
    tcase_add_test(tests, a_window_is_well_used_though_each_429_takes_a_while_to_arrive);
    tcase_add_test(tests, sparse_429s_pause_nothing_until_they_come_thick);
    tcase_add_test(tests, clearing_lets_all_go);
    tcase_add_test(tests, the_table_is_bounded);
}
