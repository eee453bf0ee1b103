/* Axes cover their data with a few round ticks. */
#include "../suite.h"

#include "base/rng.h"
#include "sim/axis.h"

#include <math.h>

static void assert_labels(struct axis axis, const char *first, const char *last)
{
    char text[AXIS_LABEL_SIZE];
    ck_assert_str_eq(axis_label(&axis, 0, text), first);
    ck_assert_str_eq(axis_label(&axis, axis.steps, text), last);
}

START_TEST(ends_are_round)
{
    assert_labels(axis_linear(100), "0", "100");
    assert_labels(axis_linear(0.3), "0", "0.3");
    assert_labels(axis_linear(2432), "0", "2.5k");
    assert_labels(axis_linear(3.1e6), "0", "4M");
    assert_labels(axis_logarithmic(380, 63000), "100", "100k");
}
END_TEST

START_TEST(flat_data_still_gets_a_range)
{
    assert_labels(axis_linear(0), "0", "1");
    assert_labels(axis_logarithmic(10, 10), "10", "100");
}
END_TEST

START_TEST(any_range_fits_in_a_few_steps)
{
    struct rng rng = {1};
    for (int i = 0; i < 1000; i++) {
        double low = pow(10, 8 * rng_unit(&rng) - 4);
        double high = low * pow(10, 9 * rng_unit(&rng));
        struct axis axes[] = {axis_linear(high), axis_logarithmic(low, high)};
        for (int kind = 0; kind < 2; kind++) {
            ck_assert(axes[kind].steps >= 1 && axes[kind].steps <= 6);
            ck_assert_double_lt(axis_position(&axes[kind], high * 0.999), 1);
            ck_assert_double_gt(axis_position(&axes[kind], low * 1.001), 0);
        }
    }
}
END_TEST

START_TEST(zero_lies_on_the_floor_of_a_logarithmic_axis)
{
    struct axis axis = axis_logarithmic(1, 100);
    ck_assert_double_eq(axis_position(&axis, 0), 0);
    ck_assert_double_eq(axis_position(&axis, 10), 0.5);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, ends_are_round);
    tcase_add_test(tests, flat_data_still_gets_a_range);
    tcase_add_test(tests, any_range_fits_in_a_few_steps);
    tcase_add_test(tests, zero_lies_on_the_floor_of_a_logarithmic_axis);
}
