/* Which values of traceparent are valid, and how ids are spelled. */
#include "../http/fixture.h"

#include "base/rng.h"
#include "http/traceparent.h"

#include <inttypes.h>
#include <stdio.h>

#define TRACE "4bf92f3577b34da6a3ce929d0e0e4736"
#define SPAN "00f067aa0ba902b7"
#define IDS "-" TRACE "-" SPAN "-"

/* Each with what is passed on for it, or NULL when it is not valid. */
static const struct {
    const char *value, *passed;
} values[] = {
    {"00" IDS "01", "00" IDS "01"},
    {"00" IDS "00", "00" IDS "00"},
    {"00" IDS "ff", "00" IDS "03"},
    {"01" IDS "01", "00" IDS "01"},
    {"fe" IDS "09-more", "00" IDS "01"},
    {"00-00000000000000000000000000000001-" SPAN "-01",
     "00-00000000000000000000000000000001-" SPAN "-01"},
    {"", NULL},
    {"00" IDS "0", NULL},
    {"00" IDS "01-", NULL},
    {"00" IDS "0g", NULL},
    {"01" IDS "01.more", NULL},
    {"ff" IDS "01", NULL},
    {"0A" IDS "01", NULL},
    {"00_" TRACE "-" SPAN "-01", NULL},
    {"00-" TRACE "_" SPAN "-01", NULL},
    {"00-" TRACE "-" SPAN "_01", NULL},
    {"00-4BF92F3577B34DA6A3CE929D0E0E4736-" SPAN "-01", NULL},
    {"00-00000000000000000000000000000000-" SPAN "-01", NULL},
    {"00-" TRACE "-0000000000000000-01", NULL},
    {"00" IDS "01, 00" IDS "01", NULL},
};

START_TEST(a_value_is_read_as_the_recommendation_says)
{
    struct traceparent parent = {0};
    char text[TRACEPARENT_SIZE];
    bool valid = traceparent_parse(&parent, str_from(values[_i].value));
    ck_assert(valid == (values[_i].passed != NULL) && valid == traceparent_has_trace(&parent));
    if (values[_i].passed) {
        ASSERT_STR(traceparent_format(&parent, text), values[_i].passed);
    }
}

START_TEST(a_head_must_have_exactly_one)
{
    struct traceparent parent;
    const char *start = "GET / HTTP/1.1\r\nHost: a";
    const char *field = "\r\nTraceParent: \t00" IDS "01 ";
    ck_assert(traceparent_of(&parent, head_from("%s%s", start, field)));
    ck_assert(!traceparent_of(&parent, head_from("%s", start)));
    ck_assert(!traceparent_of(&parent, head_from("%s%s%s", start, field, field)));
}

START_TEST(an_id_is_spelled_as_printf_would)
{
    struct rng rng = {1};
    for (int i = 0; i < 1000; i++) {
        uint64_t id = rng_next(&rng) >> (i % 64);
        char text[HEX_ID_SIZE];
        char expected[HEX_ID_SIZE + 1];
        snprintf(expected, sizeof expected, "%016" PRIx64, id);
        ASSERT_STR(hex_id_format(id, text), expected);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_value_is_read_as_the_recommendation_says, 0, COUNT_OF(values));
    tcase_add_test(tests, a_head_must_have_exactly_one);
    tcase_add_test(tests, an_id_is_spelled_as_printf_would);
}
