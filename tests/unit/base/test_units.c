/* Durations, sizes and ratios. */
#include "../suite.h"

#include "base/rng.h"
#include "base/str.h"
#include "base/units.h"

static struct error error;

static const struct amount {
    const char *text;
    int64_t value;
} durations[] =
    {
        {"0", 0},
        {"0s", 0},
        {"0.0", 0},
        {"250ms", 250000},
        {"1.5s", 1500000},
        {"2m", 120000000},
        {"1h", 3600000000},
        {"1m30s", 90000000},
        {"5 S", 5000000},
        {".1s", 100000},
        {"0.00001ms", 1},
        {"7d", 604800000000},
        {"1d12h", 129600000000},
},
  sizes[] = {
      {"0", 0},         {"512", 512},         {"512B", 512},
      {"64KiB", 65536}, {"1.5 mib", 1572864}, {"2KB", 2000},
      {"3MB", 3000000}, {"1GB", 1000000000},  {"8GiB", 8589934592},
};

START_TEST(reads_durations_and_sizes)
{
    int64_t value = -1;
    for (size_t i = 0; i < COUNT_OF(durations); i++) {
        ck_assert_msg(units_parse_duration(durations[i].text, &value, &error), "%s", error.text);
        ck_assert_int_eq(value, durations[i].value);
    }
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        ck_assert_msg(units_parse_size(sizes[i].text, &value, &error), "%s", error.text);
        ck_assert_int_eq(value, sizes[i].value);
    }
}

START_TEST(reads_ratios)
{
    const char *texts[] = {"0.1", "10%", "10 %", ".1", "1e-1"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        double ratio = 0;
        ck_assert(units_parse_ratio(texts[i], &ratio, &error));
        ck_assert_double_eq(ratio, 0.1);
    }
}

START_TEST(refuses_what_is_no_amount)
{
    const char *texts[] = {"",      "s",    "-1",    "-1s",   "-1KiB",  "nan",  "nans",
                           "inf",   "0x10", "1e999", "1e30h", "1e30GB", "1,5s", "1,000",
                           "1s-1s", "1m30", "16K",   "1w",    "1%%"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        int64_t value = 0;
        double ratio = 0;
        ck_assert_msg(!units_parse_duration(texts[i], &value, &error) &&
                          !units_parse_size(texts[i], &value, &error) &&
                          !units_parse_ratio(texts[i], &ratio, &error),
                      "%s", texts[i]);
    }
}

START_TEST(a_bare_number_needs_a_unit)
{
    int64_t value = 0;
    ck_assert(!units_parse_duration("30", &value, &error));
    ck_assert_str_eq(error.text, "a duration needs a unit, as in 30ms or 30s");
    ck_assert(!units_parse_size("1.5", &value, &error));
}

START_TEST(prints_the_plainest_form)
{
    char text[UNITS_TEXT_SIZE];
    ck_assert_str_eq(units_format_duration(0, text), "0");
    ck_assert_str_eq(units_format_duration(500, text), "0.5ms");
    ck_assert_str_eq(units_format_duration(90000000, text), "90s");
    ck_assert_str_eq(units_format_duration(180000000, text), "3m");
    ck_assert_str_eq(units_format_duration(604800000000, text), "168h");
    ck_assert_str_eq(units_format_size(0, text), "0B");
    ck_assert_str_eq(units_format_size(16 << 20, text), "16MiB");
}

START_TEST(reads_what_it_prints)
{
    struct rng rng = {2};
    for (int i = 0; i < 2000; i++) {
        char text[UNITS_TEXT_SIZE];
        int64_t amount = rng_between(&rng, 0, INT64_C(1) << (i % 45));
        int64_t duration_us = -1;
        int64_t bytes = -1;
        units_parse_duration(units_format_duration(amount, text), &duration_us, &error);
        units_parse_size(units_format_size(amount, text), &bytes, &error);
        ck_assert_msg(duration_us == amount && bytes == amount, "%s", text);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, reads_durations_and_sizes);
    tcase_add_test(tests, reads_ratios);
    tcase_add_test(tests, refuses_what_is_no_amount);
    tcase_add_test(tests, a_bare_number_needs_a_unit);
    tcase_add_test(tests, prints_the_plainest_form);
    tcase_add_test(tests, reads_what_it_prints);
}
