/* Which replica gets each attempt, as their load and health change. */
#include "../suite.h"

#include "policy/replica.h"

static const struct breaker_settings settings = {0};
static struct replica_set *set;
static int64_t now_us;

static void set_up(void)
{
    struct str names[] = {STR("a"), STR("b"), STR("c")};
    set = replica_set_new(names, 3, &settings, NULL);
    ck_assert_ptr_nonnull(set);
    now_us = SECOND_US;
}

static void tear_down(void)
{
    replica_set_release(set);
}

static struct replica *choose(void)
{
    return replica_choose(set, &(struct replica_wish){0}, now_us);
}

static struct replica *claim(int index)
{
    return replica_claim(set, &set->urls[index], &(struct address){0});
}

static void end(struct replica *replica, bool failed)
{
    (failed ? replica_on_failure : replica_on_success)(set, replica, now_us);
    replica_release(replica);
}

/* Sends one every 10 ms. `failing` has a bit for each replica. Returns how many went to the first.
 */
static int send_requests(int count, unsigned failing)
{
    int first = 0;
    for (int i = 0; i < count; i++) {
        now_us += 10 * MILLISECOND_US;
        struct replica *replica = choose();
        first += replica->url->index == 0;
        end(replica, (failing >> replica->url->index & 1) != 0);
    }
    return first;
}

START_TEST(equals_take_turns_and_a_busy_one_is_passed_over)
{
    ck_assert_int_eq(send_requests(30, 0), 10);
    struct replica *busy = claim(0);
    ck_assert_int_eq(send_requests(30, 0), 0);
    replica_release(busy);
}
END_TEST

START_TEST(a_failing_one_is_set_aside_and_has_its_share_again_soon_after_it_recovers)
{
    ck_assert_int_le(send_requests(3000, 1), 15);
    send_requests(600, 0);
    ck_assert_int_eq(send_requests(300, 0), 100);
}
END_TEST

START_TEST(none_is_set_aside_when_all_fail_alike)
{
    ck_assert_int_eq(send_requests(300, 7), 100);
}
END_TEST

START_TEST(the_pause_grows_even_if_a_trial_is_always_under_way)
{
    send_requests(9, 1);
    struct replica *slow = claim(0);
    ck_assert_int_eq(slow->health, REPLICA_SET_ASIDE);
    for (int i = 0; i < 10; i++) {
        now_us = slow->ready_us;
        end(claim(0), true);
    }
    ck_assert_int_eq(slow->pause_us, 5 * SECOND_US);
    replica_release(slow);
}
END_TEST

START_TEST(attempts_that_fail_together_earn_one_pause)
{
    for (int i = 0; i < 50; i++) {
        end(claim(0), true);
    }
    struct replica *replica = claim(0);
    ck_assert_int_eq(replica->ready_us - now_us, 250 * MILLISECOND_US);
    replica_release(replica);
}
END_TEST

static bool ask_to_wait(int index, int64_t wait_us)
{
    struct replica *replica = claim(index);
    bool set_aside = replica_on_wait(set, replica, wait_us, now_us);
    replica_release(replica);
    return set_aside;
}

START_TEST(a_named_wait_is_kept_and_a_shorter_one_does_not_cut_it)
{
    ck_assert(ask_to_wait(0, 3 * SECOND_US));
    ck_assert(ask_to_wait(0, SECOND_US));
    ck_assert_int_eq(send_requests(299, 0), 0);
    ck_assert_int_eq(send_requests(30, 0), 10);
}
END_TEST

START_TEST(the_last_one_is_not_set_aside)
{
    ck_assert(ask_to_wait(1, 60 * SECOND_US));
    ck_assert(ask_to_wait(2, 60 * SECOND_US));
    ck_assert(!ask_to_wait(0, SECOND_US));
    ck_assert_int_eq(send_requests(100, 1), 100);
}
END_TEST

START_TEST(no_more_than_half_are_left_waiting)
{
    ck_assert(ask_to_wait(0, SECOND_US));
    ask_to_wait(1, SECOND_US);
    ask_to_wait(2, SECOND_US);
    int ready = 0;
    for (int i = 0; i < 3; i++) {
        struct replica *replica = claim(i);
        ready += replica->ready_us <= now_us;
        replica_release(replica);
    }
    ck_assert_int_ge(ready, 1);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, equals_take_turns_and_a_busy_one_is_passed_over);
    tcase_add_test(tests,
                   a_failing_one_is_set_aside_and_has_its_share_again_soon_after_it_recovers);
    tcase_add_test(tests, none_is_set_aside_when_all_fail_alike);
    tcase_add_test(tests, the_pause_grows_even_if_a_trial_is_always_under_way);
    tcase_add_test(tests, attempts_that_fail_together_earn_one_pause);
    tcase_add_test(tests, a_named_wait_is_kept_and_a_shorter_one_does_not_cut_it);
    tcase_add_test(tests, the_last_one_is_not_set_aside);
    tcase_add_test(tests, no_more_than_half_are_left_waiting);
}
