/* Tallies, gauges and the list of latest stops. */
#include "../suite.h"
#include "observe/events.h"
#include "observe/stops.h"
#include "observe/tally.h"

#include <stdio.h>

START_TEST(a_bucket_includes_its_bound)
{
    struct tally tally = {0};
    tally_request(&tally, REQUEST_SUCCESS, duration_bounds_us[_i]);
    tally_request(&tally, REQUEST_FAILURE, duration_bounds_us[_i] + 1);
    ck_assert_uint_eq(tally.durations[_i], 1);
    ck_assert_uint_eq(tally.durations[_i + 1], 1);
    ck_assert_uint_eq(tally_requests(&tally), 2);
}

START_TEST(the_p99_is_a_duration_that_happened)
{
    struct tally tally = {0};
    ck_assert_int_eq(tally_p99_us(&tally), 0);
    for (int i = 0; i < 99; i++) {
        tally_request(&tally, REQUEST_SUCCESS, 1000001 + i);
    }
    ck_assert_int_eq(tally_p99_us(&tally), 1000099);
    tally_request(&tally, REQUEST_SUCCESS, 400000000);
    ck_assert_int_eq(tally_p99_us(&tally), 1000099);
    tally_request(&tally, REQUEST_SUCCESS, 300000000);
    ck_assert_int_eq(tally_p99_us(&tally), 400000000);
}

START_TEST(reasons_are_bounded_and_no_retry_is_lost)
{
    struct tally tally = {0};
    for (int status = 400; status < 600; status++) {
        tally_retry(&tally, status);
    }
    ck_assert_uint_eq(tally.retries[TALLY_REASONS], 200 - TALLY_REASONS);

    struct tally sum = {0};
    tally_retry(&sum, 401);
    tally_merge(&sum, &tally);
    ck_assert_uint_eq(sum.retries[0], 2);
    ck_assert_uint_eq(tally_retries(&sum), 201);
}

START_TEST(a_flood_of_one_stop_hides_no_other)
{
    stops_record("rare", STOP_DEADLINE, 504, GRPC_NO_CODE, 0);
    for (int i = 0; i < 1000; i++) {
        stops_record("busy", i % 2 == 0 ? STOP_BUDGET : STOP_BREAKER_OPEN, 503, GRPC_NO_CODE, 0);
    }
    struct stop_entry entries[STOPS_KEPT];
    ck_assert_uint_eq(stops_read(entries), 3);
    ck_assert_int_eq(entries[0].stop, STOP_BREAKER_OPEN);
    ck_assert_uint_eq(entries[0].count, 500);
    ck_assert_str_eq(entries[2].upstream, "rare");
}

START_TEST(only_the_newest_stops_are_kept)
{
    for (int i = 1; i <= 100; i++) {
        char name[16];
        snprintf(name, sizeof(name), "%d", i);
        stops_record(name, STOP_BUDGET, 503, GRPC_NO_CODE, 0);
    }
    struct stop_entry entries[STOPS_KEPT];
    ck_assert_uint_eq(stops_read(entries), STOPS_KEPT);
    ck_assert_str_eq(entries[0].upstream, "100");
    ck_assert_str_eq(entries[STOPS_KEPT - 1].upstream, "81");
}

static bool lists(const char *upstream)
{
    struct stop_entry entries[STOPS_KEPT];
    for (size_t i = stops_read(entries); i-- > 0;) {
        if (strcmp(entries[i].upstream, upstream) == 0) {
            return true;
        }
    }
    return false;
}

static void stop_once_on_many(time_t now)
{
    for (int i = 0; i < 2 * STOPS_KEPT; i++) {
        char name[16];
        snprintf(name, sizeof(name), "%d", i);
        stops_record(name, STOP_NOT_IDEMPOTENT, 503, GRPC_NO_CODE, now);
    }
}

START_TEST(single_stops_push_an_outage_out_only_once_it_is_old)
{
    for (int i = 0; i < 100; i++) {
        stops_record("outage", STOP_BREAKER_OPEN, 503, GRPC_NO_CODE, 0);
    }
    stop_once_on_many(600);
    ck_assert(lists("outage"));
    stop_once_on_many(3600);
    ck_assert(!lists("outage"));
}

START_TEST(no_flood_of_refusals_hides_a_failed_reload_and_a_good_one_ends_it)
{
    struct process_event events[EVENTS_KEPT];
    events_record(EVENT_RELOAD_FAILED, "line 3:\n\xff");
    for (int i = 0; i < 200; i++) {
        char cause[16];
        snprintf(cause, sizeof(cause), "%d", i / 2);
        events_record_refusal(403, cause);
    }
    ck_assert_uint_eq(events_read(events), REFUSALS_KEPT + 1);
    ck_assert(events[0].count == 2 && strcmp(events[0].text, "99") == 0);
    ck_assert_str_eq(events[REFUSALS_KEPT].text, "line 3:\\x0a\\xff");
    events_record(EVENT_RELOADED, "");
    ck_assert_uint_eq(events_read(events), REFUSALS_KEPT + 1);
    ck_assert(events[0].kind == EVENT_RELOADED && events[REFUSALS_KEPT].kind == EVENT_REFUSED);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_bucket_includes_its_bound, 0, DURATION_BUCKETS - 1);
    tcase_add_test(tests, the_p99_is_a_duration_that_happened);
    tcase_add_test(tests, reasons_are_bounded_and_no_retry_is_lost);
    tcase_add_test(tests, a_flood_of_one_stop_hides_no_other);
    tcase_add_test(tests, only_the_newest_stops_are_kept);
    tcase_add_test(tests, single_stops_push_an_outage_out_only_once_it_is_old);
    tcase_add_test(tests, no_flood_of_refusals_hides_a_failed_reload_and_a_good_one_ends_it);
}
