/* The figures that follow from a run's counts. */
#include "../suite.h"

#include "sim/tally.h"

#include <stdlib.h>

static const struct world world = {
    .scenario = SCENARIO_OUTAGE,
    .duration_us = 10 * SECOND_US,
    .capacity = 10,
    .trouble_at_us = 2 * SECOND_US,
    .trouble_for_us = 2 * SECOND_US,
};

static void count_request(struct tally *tally, int64_t start_ms, int attempts, enum ending ending,
                          int64_t latency_us)
{
    int64_t start_us = start_ms * MILLISECOND_US;
    tally_advance(tally, start_us);
    int period = tally_begin(tally, start_us);
    for (int i = 0; i < attempts; i++) {
        tally_attempt(tally, start_us);
        if (i > 0) {
            tally_retry(tally);
        }
    }
    tally_end(tally, period, AUDIENCE_PATIENT, ending, start_us, start_us + latency_us);
}

static struct figures conclude(struct tally *tally)
{
    tally_advance(tally, NEVER_US);
    struct figures figures = tally_figures(tally);
    free(tally);
    return figures;
}

START_TEST(shares_loads_and_peaks)
{
    struct tally *tally = tally_new(&world);
    count_request(tally, 0, 1, ENDING_SUCCESS, 1);
    count_request(tally, 2000, 6, ENDING_FAILURE, 1);
    count_request(tally, 3000, 2, ENDING_SUCCESS_AFTER_RETRY, 1);
    count_request(tally, 5000, 1, ENDING_SUCCESS, 1);
    struct figures figures = conclude(tally);
    ck_assert_double_eq(figures.success_pct, 75);
    ck_assert_double_eq(figures.success_after_retry_pct, 25);
    ck_assert_double_eq(figures.amplification, 2.5);
    ck_assert_double_eq(figures.trouble_load, 4);
    ck_assert_double_eq(figures.retry_storm_rps, 10);
    ck_assert_double_eq(figures.server_load_pct, 120);
    ck_assert_double_eq(figures.recovery_ms, 0);
}
END_TEST

START_TEST(p99_is_within_one_percent_at_any_scale)
{
    int64_t step_us = INT64_C(1) << (3 * _i);
    struct tally *tally = tally_new(&world);
    for (int64_t i = 1; i <= 1000; i++) {
        count_request(tally, 0, 1, ENDING_SUCCESS, i * step_us);
    }
    double exact_ms = 990.0 * (double)step_us / MILLISECOND_US;
    ck_assert_double_eq_tol(conclude(tally).p99_latency_ms, exact_ms, exact_ms / 100);
}
END_TEST

static double recovery_after(int64_t start_ms, enum ending ending, int64_t latency_us)
{
    struct tally *tally = tally_new(&world);
    count_request(tally, start_ms, 1, ending, latency_us);
    return conclude(tally).recovery_ms;
}

START_TEST(recovery_ends_at_the_last_failed_or_slow_request)
{
    ck_assert_double_eq(recovery_after(4700, ENDING_FAILURE, 1), 700);
    ck_assert_double_eq(recovery_after(6000, ENDING_SUCCESS, SECOND_US + 1), 2000);
    ck_assert_double_eq(recovery_after(6000, ENDING_SUCCESS, SECOND_US), 0);
    ck_assert_double_infinite(recovery_after(9500, ENDING_FAILURE, 1));
}
END_TEST

START_TEST(periods_cover_the_longest_run)
{
    struct world day = {.scenario = (enum scenario)_i, .duration_us = 86400 * SECOND_US};
    struct tally *tally = tally_new(&day);
    ck_assert_int_ge(tally->periods[tally->period_count - 1].end_us, day.duration_us);
    free(tally);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, shares_loads_and_peaks);
    tcase_add_loop_test(tests, p99_is_within_one_percent_at_any_scale, 0, 9);
    tcase_add_test(tests, recovery_ends_at_the_last_failed_or_slow_request);
    tcase_add_loop_test(tests, periods_cover_the_longest_run, SCENARIO_HERD, SCENARIO_COUNT);
}
