/* The timing wheel gives events back in order of time, and of arrival within one instant. */
#include "../suite.h"

#include "base/rng.h"
#include "sim/agenda.h"

enum {
    EVENTS = 20000
};

static struct agenda agenda;

/* An event's subject is its entry here, so subjects rise in order of arrival. */
static int64_t due_us[EVENTS];

static void add(int index, int64_t at_us)
{
    due_us[index] = at_us;
    agenda_add(&agenda, at_us, &due_us[index]);
}

/* Spans run from one microsecond, where all events tie, to years. */
START_TEST(events_come_out_in_order_while_more_go_in)
{
    int64_t span_us = INT64_C(1) << (4 * _i);
    struct rng rng = {(uint64_t)_i};
    agenda = (struct agenda){.subject_size = sizeof(due_us[0])};
    int added = 0;
    for (; added < EVENTS / 2; added++) {
        add(added, rng_between(&rng, 0, span_us - 1));
    }
    int taken = 0;
    const int64_t *previous = NULL;
    for (void *subject; agenda_next(&agenda, &subject); taken++) {
        const int64_t *event = subject;
        ck_assert_int_eq(agenda.now_us, *event);
        ck_assert(previous == NULL || *previous < *event ||
                  (*previous == *event && previous < event));
        previous = event;
        if (added < EVENTS) {
            add(added++, agenda.now_us + rng_between(&rng, 0, span_us - 1));
        }
    }
    ck_assert_int_eq(taken, EVENTS);
    agenda_fini(&agenda);
}
END_TEST

START_TEST(peeking_shows_an_imminent_event_and_leaves_it)
{
    agenda = (struct agenda){0};
    add(0, SECOND_US);
    ck_assert_ptr_null(agenda_peek(&agenda));
    add(1, 1);
    ck_assert_ptr_eq(agenda_peek(&agenda), &due_us[1]);
    void *subject;
    ck_assert(agenda_next(&agenda, &subject));
    ck_assert_ptr_eq(subject, &due_us[1]);
    agenda_fini(&agenda);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, events_come_out_in_order_while_more_go_in, 0, 13);
    tcase_add_test(tests, peeking_shows_an_imminent_event_and_leaves_it);
}
