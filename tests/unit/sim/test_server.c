/* The simulated upstream in each kind of trouble. */
#include "../suite.h"

#include "sim/server.h"

static struct world world;
static struct server server;

/* It serves 100 attempts a second in 5 ms each, and is in trouble from 1 s to 2 s. */
static void set_up(enum scenario scenario)
{
    world = (struct world){
        .scenario = scenario,
        .capacity = 100,
        .latency_us = 5 * MILLISECOND_US,
        .failure_latency_us = 5 * MILLISECOND_US,
        .status = 503,
        .replicas = 1,
        .bad_replicas = 1,
        .trouble_at_us = SECOND_US,
        .trouble_for_us = SECOND_US,
    };
    server = (struct server){.world = &world};
}

static struct reply receive_at_ms(int64_t now_ms)
{
    return server_receive(&server, &(struct client){0}, 0, now_ms * MILLISECOND_US);
}

START_TEST(an_outage_fails_attempts_only_while_it_lasts)
{
    set_up(SCENARIO_OUTAGE);
    world.failure_rate = 1;
    ck_assert_int_eq(receive_at_ms(999).status, 200);
    ck_assert_int_eq(receive_at_ms(1000).status, 503);
    ck_assert_int_eq(receive_at_ms(1999).status, 503);
    ck_assert_int_eq(receive_at_ms(2000).status, 200);
}
END_TEST

START_TEST(a_restart_resets_what_is_in_flight_and_then_refuses)
{
    set_up(SCENARIO_RESTART);
    struct reply cut = receive_at_ms(998);
    ck_assert_int_eq(cut.failure, FAILURE_RESET);
    ck_assert_int_eq(cut.at_us, SECOND_US);
    ck_assert_int_eq(receive_at_ms(1500).failure, FAILURE_REFUSED);
    ck_assert_int_eq(receive_at_ms(2000).status, 200);
}
END_TEST

START_TEST(a_stall_leaves_a_backlog_that_later_attempts_wait_for)
{
    set_up(SCENARIO_OVERLOAD);
    for (int64_t i = 0; i < 100; i++) {
        ck_assert_int_eq(receive_at_ms(1000 + i).at_us, (2005 + 10 * i) * MILLISECOND_US);
    }
    ck_assert_int_eq(receive_at_ms(2500).at_us, 3005 * MILLISECOND_US);
}
END_TEST

START_TEST(a_herd_is_shed_past_a_short_queue)
{
    set_up(SCENARIO_HERD);
    int served = 0;
    for (int i = 0; i < 500; i++) {
        served += receive_at_ms(2000).status == 200;
    }
    ck_assert_int_eq(served, 10);
}
END_TEST

START_TEST(each_kind_of_limit_accepts_its_share_of_a_burst_and_names_a_wait)
{
    static const int at_once[] = {
        [LIMIT_FIXED_WINDOW] = 10, [LIMIT_TOKEN_BUCKET] = 10, [LIMIT_EVEN] = 1};
    set_up(SCENARIO_RATE_LIMIT);
    world.clients = world.callers = 1;
    world.rate = 20;
    world.demand = 2;
    world.status = 429;
    world.duration_us = 2 * SECOND_US;
    world.limit_window_us = SECOND_US;
    world.limit = (enum limit)_i;
    for (int i = 0; i < at_once[_i]; i++) {
        ck_assert_int_eq(receive_at_ms(1000).status, 200);
    }
    ck_assert_int_eq(receive_at_ms(1000).wait_us, SECOND_US);
    ck_assert_int_eq(receive_at_ms(1101).status, _i == LIMIT_FIXED_WINDOW ? 429 : 200);
    ck_assert_int_eq(receive_at_ms(2000).status, 200);
}
END_TEST

START_TEST(the_trouble_spares_bystanders_and_the_other_replicas)
{
    set_up(SCENARIO_BAD_REPLICA);
    world.failure_rate = 1;
    world.replicas = 2;
    struct client client = {0};
    ck_assert_int_eq(server_receive(&server, &client, 0, SECOND_US).status, 503);
    ck_assert_int_eq(server_receive(&server, &client, 1, SECOND_US).status, 200);
    client.audience = AUDIENCE_BYSTANDER;
    ck_assert_int_eq(server_receive(&server, &client, 0, SECOND_US).status, 200);
}
END_TEST

START_TEST(latencies_fill_their_spread)
{
    set_up(SCENARIO_FLAKY);
    world.latency_spread = 0.5;
    int64_t shortest_us = NEVER_US;
    int64_t longest_us = 0;
    for (int64_t second = 0; second < 1000; second++) {
        int64_t latency_us = receive_at_ms(1000 * second).at_us - second * SECOND_US;
        shortest_us = time_min(shortest_us, latency_us);
        longest_us = time_max(longest_us, latency_us);
    }
    ck_assert(shortest_us >= 2500 && shortest_us < 2600);
    ck_assert(longest_us > 7400 && longest_us <= 7500);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_outage_fails_attempts_only_while_it_lasts);
    tcase_add_test(tests, a_restart_resets_what_is_in_flight_and_then_refuses);
    tcase_add_test(tests, a_stall_leaves_a_backlog_that_later_attempts_wait_for);
    tcase_add_test(tests, a_herd_is_shed_past_a_short_queue);
    tcase_add_loop_test(tests, each_kind_of_limit_accepts_its_share_of_a_burst_and_names_a_wait,
                        LIMIT_FIXED_WINDOW, LIMIT_EVEN + 1);
    tcase_add_test(tests, the_trouble_spares_bystanders_and_the_other_replicas);
    tcase_add_test(tests, latencies_fill_their_spread);
}
