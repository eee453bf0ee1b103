/* Borrowed text and error lines. */
#include "../suite.h"

#include "base/error.h"
#include "base/str.h"

START_TEST(compares)
{
    ck_assert(str_equal((struct str){0}, STR("")));
    ck_assert(!str_equal(STR("ab"), STR("aB")));
    ck_assert(str_equal_nocase(STR("ab"), STR("aB")));
    ck_assert(!str_equal_nocase(STR("ab"), STR("abc")));
    ck_assert(str_starts_with(STR("abc"), STR("ab")));
    ck_assert(!str_starts_with(STR("a"), STR("ab")));
}

START_TEST(trims_and_cuts)
{
    struct str rest = STR(" \ta b\t ,, ");
    ck_assert(str_equal(str_trim(str_cut(&rest, ',')), STR("a b")));
    ck_assert_uint_eq(str_cut(&rest, ',').len, 0);
    ck_assert_uint_eq(str_trim(str_cut(&rest, ',')).len, 0);
    ck_assert_uint_eq(rest.len, 0);
    ck_assert_uint_eq(str_cut(&rest, ',').len, 0);
}

START_TEST(counts_survive_a_round_trip)
{
    const int64_t counts[] = {0, 9, 10, 65536, INT64_MAX};
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        char space[STR_COUNT_SIZE];
        int64_t count = -1;
        ck_assert(str_to_count(str_from_count((uint64_t)counts[i], space), &count));
        ck_assert_int_eq(count, counts[i]);
    }
}

START_TEST(a_count_is_digits_alone)
{
    const char *texts[] = {"", "-1", "+1", "1 ", "0x1", "1.0", "9223372036854775808"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        int64_t count = 0;
        ck_assert_msg(!str_to_count(str_from(texts[i]), &count), "%s", texts[i]);
    }
}

START_TEST(an_error_can_wrap_itself)
{
    struct error error;
    ck_assert(!error_set(&error, "inner"));
    error_set(&error, "outer: %s", error.text);
    ck_assert_str_eq(error.text, "outer: inner");
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, compares);
    tcase_add_test(tests, trims_and_cuts);
    tcase_add_test(tests, counts_survive_a_round_trip);
    tcase_add_test(tests, a_count_is_digits_alone);
    tcase_add_test(tests, an_error_can_wrap_itself);
}
