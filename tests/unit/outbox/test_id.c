/* The ids of deliveries. */
#include "../suite.h"
#include "base/rng.h"
#include "outbox/id.h"

START_TEST(an_id_reads_back_as_it_was)
{
    struct rng rng = {1};
    for (int i = 0; i < 1000; i++) {
        char text[DELIVERY_ID_SIZE];
        struct delivery_id id = {(int64_t)(rng_next(&rng) >> 16), (int64_t)rng_next(&rng)};
        struct delivery_id read;
        ck_assert(delivery_id_parse(delivery_id_format(id, text), &read));
        ck_assert(read.seq == id.seq && read.nonce == id.nonce);
    }
}
END_TEST

/* Receivers have seen these as keys, so a later release must spell the same row in the same way. */
START_TEST(its_spelling_is_fixed)
{
    char text[DELIVERY_ID_SIZE];
    ck_assert_str_eq(delivery_id_format((struct delivery_id){26, -2}, text).ptr,
                     "msg_fffffffffffffffe00000000001a");
}
END_TEST

START_TEST(other_text_is_no_id)
{
    static const struct str texts[] = {
        STR_INIT(""),
        STR_INIT("msg_fffffffffffffffe00000000001"),
        STR_INIT("msg_fffffffffffffffe00000000001a0"),
        STR_INIT("msg-fffffffffffffffe00000000001a"),
        STR_INIT("msg_gffffffffffffffe00000000001a"),
        STR_INIT("msg_fffffffffffffffe00000000001\0"),
    };
    struct delivery_id id;
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        ck_assert(!delivery_id_parse(texts[i], &id));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, an_id_reads_back_as_it_was);
    tcase_add_test(tests, its_spelling_is_fixed);
    tcase_add_test(tests, other_text_is_no_id);
}
