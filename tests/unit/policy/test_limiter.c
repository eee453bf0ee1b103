/* When the limit starts, whom it refuses, and when it lifts. */
#include "../suite.h"

#include "base/rng.h"
#include "policy/limiter.h"

enum {
    MOST_OPEN = 2048,
    EVERY_MS = 10,
};

struct attempt {
    struct limiter_ticket ticket;
    int64_t started_us, ends_us;
    bool answered;
};

/* What the clients and the upstream do for a while. */
struct spell {
    int seconds;
    int latency_ms;
    int service_ms; /* of a queue that also serves those who have gone */
    int patience_ms;
    int other_patience_ms; /* of `other_share` of the clients */
    double other_share;
};

static const struct limit_settings settings = {.max_concurrent = AUTO};
static const struct spell healthy = {.seconds = 10, .latency_ms = 20, .patience_ms = 2000};
static const struct spell overload = {30, .latency_ms = 20, .service_ms = 15, .patience_ms = 2000};

static struct limiter limiter;
static struct route_load route;
static struct attempt attempts[MOST_OPEN];
static struct rng rng;
static int64_t now_us, free_at_us;
static int arrivals, served, refused;

static void set_up(void)
{
    limiter_init(&limiter, &settings, NULL);
    route_load_init(&route);
    memset(attempts, 0, sizeof attempts);
    rng = (struct rng){1};
    now_us = free_at_us = 0;
}

static void end_those_due(void)
{
    LIST_EACH (node, &route.awaiting) {
        struct attempt *attempt = CONTAINER_OF(node, struct attempt, ticket.link);
        if (attempt->ends_us <= now_us) {
            served += attempt->answered;
            (attempt->answered ? limiter_on_answer : limiter_on_given_up)(
                &limiter, &route, &attempt->ticket, attempt->started_us, now_us);
        }
    }
}

static void arrive(const struct spell *spell)
{
    if (!limiter_allows(&limiter, &route, now_us)) {
        refused++;
        return;
    }
    bool other = rng_unit(&rng) < spell->other_share;
    int64_t leaves_us =
        now_us + (other ? spell->other_patience_ms : spell->patience_ms) * MILLISECOND_US;
    free_at_us = time_max(free_at_us, now_us) + spell->service_ms * MILLISECOND_US;
    int64_t answer_us = free_at_us + spell->latency_ms * MILLISECOND_US;
    struct attempt *attempt = &attempts[arrivals++ % MOST_OPEN];
    ck_assert(!attempt->ticket.issued);
    attempt->started_us = now_us;
    attempt->ends_us = time_min(answer_us, leaves_us);
    attempt->answered = answer_us <= leaves_us;
    limiter_admit(&limiter, &route, &attempt->ticket);
}

static void play(struct spell spell)
{
    served = refused = 0;
    for (int i = 0; i < spell.seconds * 1000 / EVERY_MS; i++) {
        now_us += EVERY_MS * MILLISECOND_US;
        end_those_due();
        arrive(&spell);
    }
}

static void assert_capacity_is_used(struct spell spell)
{
    play(healthy);
    play(spell);
    play(spell);
    ck_assert_int_ge(served, spell.seconds * 1000 / spell.service_ms * 9 / 10);
}

START_TEST(an_overload_gets_a_limit_that_lifts_afterwards)
{
    assert_capacity_is_used(overload);
    ck_assert_int_gt(limiter_limit(&limiter, now_us), 0);
    play(healthy);
    ck_assert_int_eq(limiter_limit(&limiter, now_us), 0);
}
END_TEST

START_TEST(an_overload_is_found_among_clients_of_mixed_patience)
{
    struct spell mixed = overload;
    mixed.patience_ms = 1000;
    mixed.other_patience_ms = 5000;
    mixed.other_share = 0.5;
    assert_capacity_is_used(mixed);
}
END_TEST

START_TEST(the_limit_does_not_return_to_a_concurrency_that_no_longer_fits)
{
    play((struct spell){10, .latency_ms = 1000, .patience_ms = 4000});
    struct spell crushed = {120, .latency_ms = 1000, .service_ms = 100, .patience_ms = 4000};
    play(crushed);
    play(crushed);
    ck_assert_int_ge(served, 1000);
}
END_TEST

START_TEST(slow_answers_meet_no_limit_while_some_clients_wait_for_them)
{
    play(healthy);
    play((struct spell){30, .latency_ms = 3000, .patience_ms = 1000, .other_patience_ms = 10000,
                        .other_share = _i / 5.0});
    ck_assert_int_eq(refused, 0);
}
END_TEST

START_TEST(long_polls_that_are_never_answered_meet_no_limit)
{
    play((struct spell){30, .latency_ms = 60000, .patience_ms = 2000});
    ck_assert_int_eq(refused, 0);
}
END_TEST

static bool is_served(struct route_load *other, int64_t latency_us)
{
    struct limiter_ticket ticket;
    if (!limiter_allows(&limiter, other, now_us)) {
        return false;
    }
    limiter_admit(&limiter, other, &ticket);
    limiter_on_answer(&limiter, other, &ticket, now_us - latency_us, now_us);
    return true;
}

START_TEST(a_rare_and_uneven_route_outside_the_queue_is_never_refused)
{
    struct route_load health;
    route_load_init(&health);
    ck_assert(is_served(&health, 10 * MILLISECOND_US));
    play(healthy);
    play(overload);
    struct spell second = overload;
    second.seconds = 1;
    for (int i = 0; i < 30; i++) {
        play(second);
        ck_assert(is_served(&health, rng_between(&rng, 1, 100) * MILLISECOND_US));
    }
}
END_TEST

START_TEST(a_queue_of_slow_answers_does_not_pass_for_normal)
{
    struct baseline baseline = {0};
    for (int64_t second = 0; second < 1200; second++) {
        int64_t took_us = (60 + time_max(second - 600, 0) / 2) * SECOND_US;
        baseline_record(&baseline, second * SECOND_US - took_us, second * SECOND_US);
    }
    ck_assert_int_lt(baseline.usual_us, 70 * SECOND_US);
}
END_TEST

START_TEST(one_hung_route_gets_no_quiet_route_refused)
{
    play(healthy);
    play(overload);
    ck_assert_int_gt(refused, 0);
    struct route_load quiet;
    route_load_init(&quiet);
    for (int i = 0; i < 1000; i++) {
        arrive(&overload);
    }
    ck_assert(!limiter_allows(&limiter, &route, now_us));
    ck_assert(limiter_allows(&limiter, &quiet, now_us));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, an_overload_gets_a_limit_that_lifts_afterwards);
    tcase_add_test(tests, an_overload_is_found_among_clients_of_mixed_patience);
    tcase_add_test(tests, the_limit_does_not_return_to_a_concurrency_that_no_longer_fits);
    tcase_add_test(tests, long_polls_that_are_never_answered_meet_no_limit);
    tcase_add_test(tests, a_rare_and_uneven_route_outside_the_queue_is_never_refused);
    tcase_add_test(tests, a_queue_of_slow_answers_does_not_pass_for_normal);
    tcase_add_loop_test(tests, slow_answers_meet_no_limit_while_some_clients_wait_for_them, 1, 6);
    tcase_add_test(tests, one_hung_route_gets_no_quiet_route_refused);
}
