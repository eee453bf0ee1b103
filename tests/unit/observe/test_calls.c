/* How the end of a call is counted: as what its client saw, and with its cause. */
#include "../suite.h"
#include "observe/calls.h"

#define MS MILLISECOND_US
#define START (100 * SECOND_US)
#define EXPIRED(was_sent) .last = {.failure = FAILURE_TIMEOUT, .sent = (was_sent)}
#define SUCCEEDED .last.status = 200, .succeeded = true

static const struct {
    const char *story;
    struct retry retry;
    struct call_ending ending;
    int64_t usual_us;
    const char *cause; /* NULL when it is no failure */
    int64_t duration_us;
} endings[] = {
    {"gives up on a hang, which runs a second longer",
     {EXPIRED(true), .attempts = 1},
     {REQUEST_CANCELLED, 2000 * MS, .left_us = START + 1000 * MS},
     .cause = "no-answer",
     .duration_us = 1000 * MS},
    {"resets during a hang",
     {.state = RETRY_STATE_ATTEMPTING, .first.result.sent = true, .attempts = 1},
     {REQUEST_CANCELLED, .elapsed_us = 1000 * MS},
     .cause = "no-answer",
     .duration_us = 1000 * MS},
    {"has gone when the answer comes",
     {SUCCEEDED},
     {REQUEST_SUCCESS, 1500 * MS, true, true, .left_us = START + 1000 * MS},
     .cause = "no-answer",
     .duration_us = 1000 * MS},
    {"half-closes, and is answered",
     {SUCCEEDED},
     {REQUEST_SUCCESS, 900 * MS, true, true, .left_us = START + MS},
     .duration_us = 900 * MS},
    {"changes its mind at once",
     {EXPIRED(true)},
     {REQUEST_CANCELLED, 1100 * MS, .left_us = START + 100 * MS},
     .duration_us = 100 * MS},
    {"leaves long before its route usually answers",
     {EXPIRED(true)},
     {REQUEST_CANCELLED, 3000 * MS, .left_us = START + 2000 * MS},
     .usual_us = 30 * SECOND_US,
     .duration_us = 2000 * MS},
    {"stalls in its own upload",
     {.upload = UPLOAD_STARVED},
     {REQUEST_CANCELLED, .elapsed_us = 5000 * MS},
     .duration_us = 5000 * MS},
    {"leaves a quiet stream",
     {SUCCEEDED},
     {REQUEST_CANCELLED, 10 * MS, true, true, .left_us = START + 9000 * MS},
     .duration_us = 10 * MS},
    {"gives up on a stalled download",
     {SUCCEEDED},
     {REQUEST_CANCELLED, 10 * MS, true, true, START + 9000 * MS, .moved_us = START + 8000 * MS},
     .cause = "no-answer",
     .duration_us = 10 * MS},
    {"gives up in the restart grace",
     {EXPIRED(false)},
     {REQUEST_CANCELLED, 2000 * MS, .left_us = START + 1000 * MS, .failure = FAILURE_REFUSED},
     .cause = "refused",
     .duration_us = 1000 * MS},
    {"gives up on a dial",
     {EXPIRED(false), .attempts = 1},
     {REQUEST_CANCELLED, 2000 * MS, .left_us = START + 1000 * MS},
     .cause = "connect-timeout",
     .duration_us = 1000 * MS},
    {"is refused by the breaker",
     {.stop = STOP_BREAKER_OPEN},
     {.outcome = REQUEST_REJECTED},
     .cause = "breaker-open"},
    {"has its response cut",
     {.last.failure = FAILURE_RESET},
     {REQUEST_FAILURE, .answered = true},
     .cause = "cut"},
};

START_TEST(a_client_that)
{
    static struct protection protection;
    protection.limiter.overall.baseline.usual_us = endings[_i].usual_us;
    struct retry retry = endings[_i].retry;
    retry.protection = &protection;
    retry.waiter.arrived_us = retry.first.started_us = START;
    const struct call_ending *ending = &endings[_i].ending;
    struct tally tally = {0};
    tally_call(&tally, &retry, ending, time_max(START + ending->elapsed_us, ending->left_us));

    char name[CAUSE_NAME_SIZE];
    const char *cause = tally_failed(&tally) > 0 ? cause_name(tally.causes.items, name) : "none";
    ck_assert_msg(strcmp(cause, endings[_i].cause ? endings[_i].cause : "none") == 0, "%s: %s",
                  endings[_i].story, cause);
    ck_assert_uint_eq(tally_requests(&tally), 1);
    ck_assert_int_eq(tally_p99_us(&tally), endings[_i].duration_us);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_client_that, 0, COUNT_OF(endings));
}
