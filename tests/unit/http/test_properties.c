/* What must hold for any message, on seeded samples of each kind. */
#include "fixture.h"
#include "generate.h"

enum {
    SAMPLES = 5000
};

START_TEST(a_sound_message_gives_its_payload_and_ends_where_it_should)
{
    struct rng rng = {1};
    for (int i = 0; i < SAMPLES; i++) {
        struct sample sample, body;
        generate_sound(&rng, _i, &sample, &body);
        struct message message = message_read(_i, sample_text(&sample), &rng);
        ck_assert_msg(message.verdict == H1_COMPLETE && message.length == sample.length &&
                          str_equal(message.body, sample_text(&body)),
                      "%.*s", STR_ARGS(sample_text(&sample)));
        message_fini(&message);
    }
}

START_TEST(a_cut_message_is_incomplete_unless_only_the_close_ends_it)
{
    struct rng rng = {2};
    for (int i = 0; i < SAMPLES / 50; i++) {
        struct sample sample, body;
        generate_sound(&rng, _i, &sample, &body);
        while (sample.length-- > 0) {
            struct message message = message_read(_i, sample_text(&sample), NULL);
            const struct head *head = message.head;
            bool ends_at_close = head && head->body_length == BODY_UNKNOWN && !head->chunked;
            ck_assert_int_eq(message.verdict, ends_at_close ? H1_COMPLETE : H1_INCOMPLETE);
            message_fini(&message);
        }
    }
}

START_TEST(any_message_reads_the_same_in_pieces_and_after_forwarding)
{
    struct rng rng = {3};
    for (int i = 0; i < 4 * SAMPLES; i++) {
        struct sample sample, body;
        if (i < SAMPLES) {
            generate_sound(&rng, _i, &sample, &body);
        } else {
            generate_odd(&rng, _i, &sample);
        }
        const char *fault = message_find_fault(_i, sample_text(&sample), &rng);
        ck_assert_msg(!fault, "%s:\n%.*s", fault, STR_ARGS(sample_text(&sample)));
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_sound_message_gives_its_payload_and_ends_where_it_should, 0,
                        MESSAGE_KIND_COUNT);
    tcase_add_loop_test(tests, a_cut_message_is_incomplete_unless_only_the_close_ends_it, 0,
                        MESSAGE_KIND_COUNT);
    tcase_add_loop_test(tests, any_message_reads_the_same_in_pieces_and_after_forwarding, 0,
                        MESSAGE_KIND_COUNT);
}
