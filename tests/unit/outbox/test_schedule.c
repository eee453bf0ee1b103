/* The outbox's policy, on a virtual clock. */
#include "../suite.h"
#include "outbox/schedule.h"

#define HOUR_US (3600 * SECOND_US)

static const struct try_outcome delivered = {TRY_DELIVERED, .status = 200};
static const struct try_outcome failed = {TRY_FAILED, .status = 500};

static struct outbox_settings settings;
static struct rng rng;
static struct moment moment;
static struct pace pace;

static void set_up(void)
{
    settings = (struct outbox_settings){.base_us = 5 * SECOND_US,
                                        .max_us = HOUR_US,
                                        .give_up_after_us = 72 * HOUR_US,
                                        .disable_after_us = 24 * HOUR_US};
    rng.state = 1;
    moment = (struct moment){HOUR_US, HOUR_US, &rng};
    pace_enable(&pace, 0);
}

static enum delivery_state take(struct progress *progress, struct try_outcome outcome)
{
    pace_on_try(&pace, &settings, &outcome, pace.state == ENDPOINT_DOWN, progress->failures,
                &moment);
    return progress_on_try(progress, &pace, &settings, &outcome, &moment);
}

static void take_new(struct try_outcome outcome, int count)
{
    for (int i = 0; i < count; i++) {
        take(&(struct progress){.queued_us = moment.now_us}, outcome);
    }
}

static int64_t next_us(int running)
{
    return pace_next_us(&pace, &settings, running, moment.now_us);
}

START_TEST(each_status_has_its_verdict)
{
    for (int status = 200; status < 600; status++) {
        enum try_verdict wanted = TRY_REJECTED;
        if (status < 300 || status == 410) {
            wanted = status == 410 ? TRY_GONE : TRY_DELIVERED;
        } else if (status == 408 || status == 409 || status == 429 || status >= 500) {
            wanted = TRY_FAILED;
        }
        struct result result = {.status = status};
        ck_assert_int_eq(schedule_judge(&result).verdict, wanted);
        result.ruled = result.ruled_final = true;
        ck_assert_int_eq(schedule_judge(&result).verdict, wanted);
        result.ruled_final = false;
        ck_assert_int_eq(schedule_judge(&result).verdict,
                         wanted == TRY_REJECTED ? TRY_FAILED : wanted);
    }
    for (int failure = FAILURE_DNS; failure <= FAILURE_SHORTAGE; failure++) {
        ck_assert_int_eq(schedule_judge(&(struct result){.failure = failure}).verdict, TRY_FAILED);
    }
}
END_TEST

START_TEST(the_backoff_doubles_with_jitter_up_to_max)
{
    struct progress progress = {.queued_us = moment.now_us};
    int64_t high_us = settings.base_us;
    for (int i = 0; i < 15; i++, high_us = time_min(2 * high_us, HOUR_US)) {
        ck_assert_int_eq(take(&progress, failed), DELIVERY_PENDING);
        ck_assert_int_ge(progress.due_us - moment.now_us, high_us / 2);
        ck_assert_int_lt(progress.due_us - moment.now_us, high_us);
        moment.now_us = progress.due_us;
    }
}
END_TEST

START_TEST(a_named_wait_holds_its_delivery_in_full_and_others_up_to_max)
{
    struct progress progress = {.queued_us = moment.now_us};
    take(&progress, schedule_judge(&(struct result){.status = 500, .retry_after_us = HOUR_US}));
    ck_assert_int_eq(progress.due_us, moment.now_us + HOUR_US);
    ck_assert_int_le(next_us(0), moment.now_us);
    take(&progress, schedule_judge(&(struct result){.status = 429, .retry_after_us = INT64_MAX}));
    ck_assert_int_gt(progress.due_us, moment.now_us + 1000000 * HOUR_US);
    ck_assert_int_eq(next_us(0), moment.now_us + HOUR_US);
}
END_TEST

START_TEST(probes_grow_rarer_up_to_max_and_an_answer_widens_the_way_again)
{
    take_new(failed, WIDTH_FIRST - 1);
    ck_assert_int_eq(pace.state, ENDPOINT_UP);
    take_new(failed, 1);
    int probes = 0;
    int newest = 0;
    for (; moment.now_us < 12 * HOUR_US; probes++) {
        ck_assert_int_eq(pace.state, ENDPOINT_DOWN);
        ck_assert_int_ge(next_us(0) - moment.now_us, settings.base_us / 2);
        ck_assert_int_le(next_us(0) - moment.now_us, settings.max_us);
        moment.now_us = next_us(0);
        newest += pace_wants_newest(&pace);
        take_new(failed, 1);
    }
    ck_assert_int_lt(probes, 35);
    ck_assert_int_eq(newest, probes / 2);
    for (int width = WIDTH_FIRST; width <= WIDTH_MOST; width++) {
        take_new(delivered, 1);
        ck_assert_int_le(next_us(width - 1), moment.now_us);
        ck_assert_int_gt(next_us(width), moment.now_us);
    }
    take_new(delivered, 10);
    ck_assert_int_eq(next_us(WIDTH_MOST), NEVER_US);
}
END_TEST

START_TEST(one_bad_request_keeps_a_new_one_waiting_for_base_at_most)
{
    struct progress bad = {.queued_us = moment.now_us};
    for (int i = 0; i < 20; i++) {
        take(&bad, failed);
        ck_assert_int_le(next_us(0), moment.now_us + settings.base_us);
        moment.now_us = time_max(bad.due_us, next_us(0));
    }
}
END_TEST

START_TEST(a_probe_that_hangs_lets_another_go_within_max)
{
    take_new(failed, WIDTH_FIRST);
    for (int running = 1; running < WIDTH_MOST; running++) {
        ck_assert_int_ge(next_us(running), moment.now_us + settings.base_us);
        ck_assert_int_le(next_us(running), moment.now_us + settings.max_us);
    }
}
END_TEST

START_TEST(only_unbroken_failures_while_retryd_runs_disable)
{
    for (int hour = 0; hour < 24; hour++, moment.now_us += HOUR_US) {
        take_new(failed, 1);
    }
    take_new((struct try_outcome){TRY_REJECTED, .status = 400}, 1);
    take_new(failed, 1);
    moment.started_us = moment.now_us += 1000 * HOUR_US;
    for (int hour = 0; hour <= 24; hour++, moment.now_us += HOUR_US) {
        ck_assert_int_ne(pace.state, ENDPOINT_DISABLED);
        take_new(failed, 1);
    }
    ck_assert_int_eq(pace.state, ENDPOINT_DISABLED);
    take_new(delivered, 1);
    ck_assert_int_eq(pace.state, ENDPOINT_DISABLED);
}
END_TEST

START_TEST(nothing_expires_while_disabled_and_enabling_starts_its_time_anew)
{
    struct progress progress = {.queued_us = moment.now_us};
    moment.now_us += 100 * HOUR_US;
    ck_assert_int_eq(take(&progress, (struct try_outcome){TRY_GONE, .status = 410}),
                     DELIVERY_PENDING);
    ck_assert_int_eq(progress_expiry_us(&progress, &pace, &settings, &moment), NEVER_US);
    pace_enable(&pace, moment.now_us);
    int64_t deadline_us = moment.now_us + 72 * HOUR_US;
    ck_assert_int_eq(progress_expiry_us(&progress, &pace, &settings, &moment), deadline_us);
    moment.now_us = deadline_us;
    ck_assert_int_eq(take(&progress, failed), DELIVERY_FAILED);
}
END_TEST

START_TEST(age_alone_fails_nothing)
{
    struct progress old = {.queued_us = moment.now_us};
    moment.now_us += 100 * HOUR_US;
    ck_assert_int_eq(progress_expiry_us(&old, &pace, &settings, &moment), NEVER_US);
    take_new(failed, WIDTH_FIRST);
    ck_assert_int_le(progress_expiry_us(&old, &pace, &settings, &moment), moment.now_us);
    moment.started_us = moment.now_us += HOUR_US;
    ck_assert_int_eq(progress_expiry_us(&old, &pace, &settings, &moment), NEVER_US);
    moment.now_us++;
    take_new(failed, 1);
    ck_assert_int_le(progress_expiry_us(&old, &pace, &settings, &moment), moment.now_us);
}
END_TEST

START_TEST(no_run_of_outcomes_keeps_an_enabled_endpoint_waiting_past_max)
{
    struct rng script = {(uint64_t)_i};
    struct progress deliveries[8] = {0};
    settings.base_us = rng_between(&script, 1, 10 * SECOND_US);
    settings.max_us = rng_between(&script, 1, HOUR_US);
    settings.disable_after_us = NEVER_US;
    bool sound = true;
    for (int i = 0; i < 20000; i++) {
        static const enum try_verdict verdicts[] = {TRY_DELIVERED, TRY_REJECTED, TRY_PUT_OFF};
        int64_t draw = rng_between(&script, 0, 3 + _i);
        struct try_outcome outcome = {draw < 3 ? verdicts[draw] : TRY_FAILED,
                                      .limited = rng_next(&script) % 2,
                                      .wait_us = rng_between(&script, 0, 1) * 2 * HOUR_US};
        struct progress *progress = &deliveries[rng_between(&script, 0, 7)];
        if (take(progress, outcome) != DELIVERY_PENDING) {
            *progress = (struct progress){.queued_us = moment.now_us};
        } else {
            sound &= progress->due_us >= moment.now_us + outcome.wait_us;
        }
        sound &= next_us(0) <= moment.now_us + settings.max_us && pace.width <= WIDTH_MOST &&
                 (pace.width > 0) == (pace.state == ENDPOINT_UP);
        moment.now_us += rng_between(&script, 0, settings.max_us);
    }
    ck_assert(sound);
}
END_TEST

START_TEST(endpoints_that_are_put_off_come_back_a_thousand_a_second_and_within_max)
{
    const struct try_outcome put_off = {TRY_PUT_OFF, .wait_us = SECOND_US};
    int64_t last_us = 0;
    int by_second[5] = {0};
    settings.max_us = 4 * SECOND_US;
    for (int endpoint = 0; endpoint < 6000; endpoint++) {
        pace_enable(&pace, 0);
        for (int try = 0; try < WIDTH_FIRST; try++) {
            pace_stagger(&pace, &settings, &last_us, moment.now_us);
            pace_on_try(&pace, &settings, &put_off, false, 0, &moment);
        }
        ck_assert_int_le(next_us(0), moment.now_us + settings.max_us);
        by_second[(next_us(0) - moment.now_us) / SECOND_US]++;
    }
    ck_assert_int_eq(by_second[0], 0);
    ck_assert_int_eq(by_second[2], 1000);
    ck_assert_int_eq(by_second[3], 1000);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_test(tests, each_status_has_its_verdict);
    tcase_add_test(tests, the_backoff_doubles_with_jitter_up_to_max);
    tcase_add_test(tests, a_named_wait_holds_its_delivery_in_full_and_others_up_to_max);
    tcase_add_test(tests, probes_grow_rarer_up_to_max_and_an_answer_widens_the_way_again);
    tcase_add_test(tests, one_bad_request_keeps_a_new_one_waiting_for_base_at_most);
    tcase_add_test(tests, a_probe_that_hangs_lets_another_go_within_max);
    tcase_add_test(tests, only_unbroken_failures_while_retryd_runs_disable);
    tcase_add_test(tests, nothing_expires_while_disabled_and_enabling_starts_its_time_anew);
    tcase_add_test(tests, age_alone_fails_nothing);
    tcase_add_test(tests, endpoints_that_are_put_off_come_back_a_thousand_a_second_and_within_max);
    tcase_add_loop_test(tests, no_run_of_outcomes_keeps_an_enabled_endpoint_waiting_past_max, 0,
                        12);
}
