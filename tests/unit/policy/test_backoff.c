/* Delays: their formulas, and their range for any settings and attempt number. */
#include "driver.h"
#include "policy/backoff.h"

#include <limits.h>

static const struct backoff_settings plain = {
    .base_us = 100, .throttled_base_us = 300, .multiplier = 2, .max_us = 500};

START_TEST(each_strategy_follows_its_formula)
{
    static const int64_t wanted[][4] = {
        [STRATEGY_FIXED] = {100, 100, 100, 100},
        [STRATEGY_LINEAR] = {100, 200, 300, 400},
        [STRATEGY_EXPONENTIAL] = {100, 200, 400, 500},
    };
    struct backoff_settings settings = plain;
    settings.strategy = _i;
    for (int n = 0; n < 4; n++) {
        ck_assert_int_eq(backoff_delay_us(&settings, n, 0, false, &world.rng), wanted[_i][n]);
    }
    ck_assert_int_eq(backoff_delay_us(&settings, 0, 0, true, &world.rng), 300);
}
END_TEST

START_TEST(each_jitter_fills_its_range_evenly)
{
    static const struct delay_range wanted[] = {
        [JITTER_NONE] = {100, 100},
        [JITTER_FULL] = {0, 100},
        [JITTER_EQUAL] = {50, 100},
        [JITTER_DECORRELATED] = {100, 300},
    };
    struct backoff_settings settings = plain;
    settings.jitter = _i;
    struct delay_range seen = {INT64_MAX, 0};
    double sum = 0;
    for (int i = 0; i < 20000; i++) {
        int64_t delay_us = backoff_delay_us(&settings, 0, 0, false, &world.rng);
        seen =
            (struct delay_range){time_min(seen.low_us, delay_us), time_max(seen.high_us, delay_us)};
        sum += (double)delay_us;
    }
    ck_assert_int_eq(seen.low_us, wanted[_i].low_us);
    ck_assert_int_eq(seen.high_us, wanted[_i].high_us);
    ck_assert_double_eq_tol(sum / 20000, (double)(seen.low_us + seen.high_us) / 2, 2);
}
END_TEST

static int64_t any_duration_us(struct rng *rng)
{
    return rng_between(rng, 0, NEVER_US >> rng_between(rng, 0, 60));
}

START_TEST(delays_stay_in_range_for_any_attempt)
{
    struct rng rng = {_i};
    for (int round = 0; round < 500; round++) {
        struct backoff_settings settings = {.strategy = _i % 3, .jitter = _i / 3};
        settings.base_us = any_duration_us(&rng);
        settings.max_us = any_duration_us(&rng);
        settings.multiplier = 1 + 9 * rng_unit(&rng);
        int64_t delay_us = 0;
        for (int step = 0; step < 80; step++) {
            int n = step < 70 ? step : INT_MAX >> (79 - step);
            struct delay_range range = backoff_range(&settings, n);
            delay_us = backoff_delay_us(&settings, n, delay_us, false, &rng);
            REQUIRE(0 <= range.low_us && range.low_us <= delay_us);
            REQUIRE(delay_us <= range.high_us && range.high_us <= settings.max_us);
        }
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, each_strategy_follows_its_formula, 0, 3);
    tcase_add_loop_test(tests, each_jitter_fills_its_range_evenly, 0, 4);
    tcase_add_loop_test(tests, delays_stay_in_range_for_any_attempt, 0, 12);
}
