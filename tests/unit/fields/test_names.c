/* Looking up a field by its name. */
#include "../suite.h"

#include "http/head.h"

#include <ctype.h>

START_TEST(a_name_is_known_in_any_case_and_with_no_other_change)
{
    struct str known = field_make(_i, STR("")).name;
    char text[32];
    for (size_t at = 0; at < known.len; at++) {
        str_put(text, known);
        int matches = 0;
        for (int byte = 0; byte < 256; byte++) {
            text[at] = (char)byte;
            if ((int)field_id_for((struct str){text, known.len}) == _i) {
                ck_assert_int_eq(tolower(byte), tolower(known.ptr[at]));
                matches++;
            }
        }
        ck_assert_int_eq(matches, isalpha(known.ptr[at]) ? 2 : 1);
    }
}

START_TEST(a_lower_name_is_the_same_name_with_no_capital)
{
    struct str name = field_lower_name((enum field_id)_i);
    ck_assert_int_eq(field_id_for(name), _i);
    ck_assert_uint_eq(strcspn(name.ptr, "ABCDEFGHIJKLMNOPQRSTUVWXYZ"), name.len);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_lower_name_is_the_same_name_with_no_capital, FIELD_OTHER + 1,
                        FIELD_ID_COUNT);
    tcase_add_loop_test(tests, a_name_is_known_in_any_case_and_with_no_other_change,
                        FIELD_OTHER + 1, FIELD_ID_COUNT);
}
