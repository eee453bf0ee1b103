/* A body rule gives one answer however the body arrives, and reads a bounded amount of it. */
#include "../suite.h"
#include "look.h"

#include "policy/rule.h"

#include <zlib.h>

static const struct {
    const char *body;
    bool events, matched;
} cases[] = {
    {"an error", false, true},
    {"start\n\nfine\n\nerror", false, true},
    {"erro r", false, false},
    {"", false, false},
    {"event: error\n\n", true, true},
    {"event: error", true, true},
    {"\n: ping\n\n: ping\r\n\r\ndata: 1\r\ndata: error\r\n\r\n", true, true},
    {"event: start\n\nevent: start\r\n\r\nevent: error\n\n", true, true},
    {": error\n\ndata: fine\n\n", true, false},
    {"data: fine\r\n\r\nevent: error\r\n\r\n", true, false},
    {"data: error\nevent: start\n\ndata: fine\n\n", true, false},
    {"event: start\n\n", true, false},
};

static struct str squeeze(struct str text)
{
    static Bytef space[1 << 16];
    uLongf length = sizeof space;
    ck_assert_int_eq(compress(space, &length, (const Bytef *)text.ptr, text.len), Z_OK);
    return (struct str){(char *)space, length};
}

START_TEST(no_split_changes_the_answer)
{
    struct str text = str_from(cases[_i].body);
    for (int gzip = 0; gzip < 2; gzip++) {
        struct sample sample = {cases[_i].events, gzip, gzip ? squeeze(text) : text};
        for (size_t first = 0; first <= sample.body.len; first++) {
            struct look halves = look_at(sample, first, sample.body.len);
            struct look bytes = look_at(sample, first, 1);
            ck_assert_msg(halves.matched == cases[_i].matched && bytes.matched == halves.matched,
                          "split at %zu, gzip %d", first, gzip);
            ck_assert(halves.intact && bytes.intact);
        }
    }
}
END_TEST

START_TEST(a_bomb_is_unpacked_only_to_the_limit)
{
    static char blank[16 << 20];
    memset(blank, '\n', sizeof blank);
    struct sample sample = {_i, true, squeeze((struct str){blank, sizeof blank})};
    struct look look = look_at(sample, sample.body.len, 1);
    ck_assert_uint_eq(look.decoded, sample.events ? RULE_STREAM_BYTES : RULE_BODY_BYTES);
    ck_assert(look.intact && !look.matched);
}
END_TEST

START_TEST(a_coding_that_yields_no_text_is_not_read_for_ever)
{
    /* A zlib header, and then empty stored blocks. */
    static char blocks[2 + 5 * 20000] = {0x78, 0x01};
    for (size_t at = 2; at < sizeof blocks; at += 5) {
        memset(blocks + at + 3, 0xff, 2);
    }
    struct look look = look_at((struct sample){false, true, {blocks, sizeof blocks}}, 0, 100);
    ck_assert_uint_eq(look.decoded, 0);
    ck_assert_uint_eq(look.taken, (size_t)2 * RULE_BODY_BYTES);
    ck_assert(look.intact);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_split_changes_the_answer, 0, COUNT_OF(cases));
    tcase_add_loop_test(tests, a_bomb_is_unpacked_only_to_the_limit, 0, 2);
    tcase_add_test(tests, a_coding_that_yields_no_text_is_not_read_for_ever);
}
