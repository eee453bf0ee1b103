/* Verdicts, causes, ranks, incidents and notices, over minutes of a virtual clock. */
#include "admin/listeners.h"
#include "base/rng.h"
#include "fixture.h"
#include "io/loop.h"
#include "observe/events.h"
#include "observe/metrics.h"

#include <stdio.h>

static void pass_seconds(int count)
{
    for (int i = 0; i < count; i++) {
        history_collect(&history, history.now_us + SECOND_US);
    }
}

/* Each second has that many failures, and then that many successes. */
static void play(const char *name, int seconds, int failures, int successes)
{
    for (int i = 0; i < seconds; i++) {
        count_requests(listed(name), REQUEST_FAILURE, failures);
        count_requests(listed(name), REQUEST_SUCCESS, successes);
        pass_seconds(1);
    }
}

static const struct diagnosis *diagnosis_of(const char *name)
{
    return &series_of(name)->diagnosis;
}

static void assert_headline(const char *text, const char *detail)
{
    json_t *status = report();
    json_t *headline = json_object_get(status, "headline");
    const char *found = json_string_value(json_object_get(headline, "detail"));
    ck_assert_str_eq(json_string_value(json_object_get(headline, "text")), text);
    ck_assert_msg(strstr(found, detail) != NULL, "%s", found);
    json_decref(status);
}

static void fail_once_on_others(int count)
{
    for (int i = 0; i < count; i++) {
        char name[16];
        snprintf(name, sizeof(name), "a%d", i);
        count_requests(listed(name), REQUEST_FAILURE, 1);
    }
}

START_TEST(an_outage_is_told_with_its_time_two_minutes_later)
{
    play("app", 30, 0, 10);
    int64_t began = loop_wall_us() / SECOND_US - 140;
    play("app", 20, 10, 0);
    play("app", 120, 0, 10);
    assert_headline("app was failing until 2 min ago", "It lasted 20 s, and its cause was 500.");
    json_t *status = report();
    json_int_t first = 0, last = 0, failed = 0;
    int ongoing = true;
    ck_assert_int_eq(json_unpack(status, "{s[{sI sI sI sb}!]}", "incidents", "first", &first,
                                 "last", &last, "failed", &failed, "ongoing", &ongoing),
                     0);
    ck_assert(first >= began && first < began + 10 && last - first < 21 && last - first > 17);
    ck_assert(failed == 200 && !ongoing);
    json_decref(status);
    play("app", 3600, 0, 1);
    assert_headline("No upstream is in trouble", "");
    ck_assert_uint_eq(history.incidents.count, 1);
}

START_TEST(an_outage_between_two_collections_is_an_incident_too)
{
    count_requests(listed("app"), REQUEST_FAILURE, 50);
    count_requests(listed("app"), REQUEST_SUCCESS, 200);
    pass_steps(1);
    assert_first_health("recovering");
    ck_assert_int_eq(history.incidents.items[0].severity, HEALTH_FAILING);
}

START_TEST(an_incident_has_the_failures_from_before_the_verdict_turned)
{
    play("app", 60, 0, 100);
    play("app", 5, 5, 95);
    ck_assert_uint_eq(history.incidents.count, 0);
    play("app", 15, 5, 95);
    ck_assert_uint_eq(history.incidents.items[0].trouble.failed, 100);
}

START_TEST(outages_a_few_minutes_apart_are_two_incidents)
{
    for (int i = 0; i < 2; i++) {
        play("app", 10, 1000, 0);
        play("app", 100, 1, 999);
    }
    ck_assert_uint_eq(history.incidents.count, 2);
    ck_assert_uint_eq(history.incidents.items[0].trouble.failed, 10000);
}

START_TEST(single_failures_neither_outrank_an_outage_nor_push_it_out)
{
    fail_once_on_others(4);
    play("dead", 2, 3, 0);
    assert_headline("dead is failing", "It answers 500. 6 of 6 requests failed");
    pass_seconds(120);
    fail_once_on_others(3 * INCIDENTS_KEPT);
    pass_seconds(1);
    ck_assert_uint_eq(history.incidents.count, INCIDENTS_KEPT);
    ck_assert_str_eq(history.incidents.items[0].upstream, "dead");
}

START_TEST(the_most_harmed_leads_those_that_fail)
{
    count_requests(listed("a"), REQUEST_FAILURE, 4);
    count_requests(listed("b"), REQUEST_FAILURE, 4);
    play("c", 1, 40, 40);
    assert_headline("c and 2 more are failing", "40 of 80 requests failed");
}

static const struct {
    int failures, successes; /* a second, once it is back */
    int seconds;             /* by which that shows */
} returns[] = {{0, 1, 4}, {0, 3, 2}, {0, 500, 2}, {2, 998, 10}};

START_TEST(an_upstream_that_comes_back_is_recovering_and_then_ok)
{
    int rate = returns[_i].failures + returns[_i].successes;
    play("app", 40, 0, rate);
    play("app", 20, rate, 0);
    assert_first_health("failing");
    play("app", returns[_i].seconds, returns[_i].failures, returns[_i].successes);
    assert_headline("app is recovering", "It answers again.");
    play("app", 65, returns[_i].failures, returns[_i].successes);
    assert_first_health("ok");
}

START_TEST(an_upstream_that_only_goes_quiet_has_not_recovered)
{
    play("app", 20, 10, 0);
    pass_seconds(30);
    assert_first_health("failing");
}

START_TEST(a_flaky_upstream_is_seldom_taken_for_recovering)
{
    static const int rates[] = {1, 3, 50};
    struct rng rng = {7};
    int mistakes = 0;
    for (int second = 0; second < 1000; second++) {
        for (int i = 0; i < rates[_i]; i++) {
            bool fails = rng_unit(&rng) < 0.4;
            count_requests(listed("app"), fails ? REQUEST_FAILURE : REQUEST_SUCCESS, 1);
        }
        pass_seconds(1);
        mistakes += diagnosis_of("app")->health == HEALTH_RECOVERING;
    }
    ck_assert_int_lt(mistakes, 50);
}

START_TEST(the_cause_is_the_present_one_and_outlasts_a_flood_of_refusals)
{
    play("app", 30, 100, 0);
    failure_cause = (struct cause){CAUSE_FAILURE, FAILURE_CERTIFICATE, .detail = "it has expired"};
    play("app", 3, 1, 0);
    count_requests(listed("app"), REQUEST_REJECTED, 1000);
    pass_seconds(1);
    assert_headline("app is failing", "A certificate is refused: it has expired.");
    play("app", 70, 0, 1);
    ck_assert_uint_eq(diagnosis_of("app")->cause.count, 0);
}

START_TEST(a_breaker_that_stays_open_keeps_the_cause_that_opened_it)
{
    struct upstream *upstream = listed("app");
    upstream->protection.whole.scope->breaker.state = BREAKER_OPEN;
    upstream->protection.whole.scope->breaker.probe_at_us = NEVER_US;
    count_requests(upstream, REQUEST_FAILURE, 5);
    pass_seconds(600);
    assert_headline("app is failing", "It answers 500. The breaker is open");
}

static void hang(struct awaited *calls, int count, int64_t usual_us)
{
    struct upstream *upstream = listed("app");
    for (int i = 0; i < count; i++) {
        calls[i] = (struct awaited){.since_us = history.now_us, .usual_us = usual_us};
        list_append(&upstream->awaited, &calls[i].link);
    }
    upstream->protection.bulkhead.active = count;
    upstream_unpin(upstream);
}

START_TEST(silence_is_a_warning_within_seconds_and_then_an_outage)
{
    struct awaited calls[3];
    hang(calls, COUNT_OF(calls), 20 * MILLISECOND_US);
    pass_seconds(2);
    assert_first_health("ok");
    pass_seconds(1);
    assert_headline("app is strained", "3 requests have had no answer for up to 3 s.");
    pass_seconds(7);
    assert_first_health("failing");
    ck_assert_int_eq(history.incidents.items[0].overdue, 3);
}

START_TEST(a_busy_minute_does_not_hide_that_all_its_clients_now_hang)
{
    struct awaited calls[3];
    play("app", 30, 0, 1000);
    hang(calls, COUNT_OF(calls), 20 * MILLISECOND_US);
    play("app", 5, 0, 1000);
    assert_first_health("ok");
    pass_seconds(1);
    assert_first_health("strained");
    pass_seconds(4);
    assert_first_health("failing");
}

START_TEST(a_busy_minute_does_not_hide_that_all_its_clients_now_fail)
{
    play("app", 30, 0, 1000);
    count_requests(listed("app"), REQUEST_SUCCESS, 1000);
    play("app", 1, 3, 0);
    assert_first_health("ok");
    play("app", 2, 1, 0);
    assert_headline("app is failing", "It answers 500. The last 5 requests have all failed.");
    play("app", 3, 0, 1000);
    assert_headline("app was failing until 4 s ago", "its cause was 500");
}

START_TEST(a_route_that_is_always_slow_is_given_its_time)
{
    struct awaited calls[3];
    hang(calls, COUNT_OF(calls), 40 * SECOND_US);
    pass_seconds(80);
    assert_first_health("ok");
    pass_seconds(1);
    assert_first_health("failing");
}

START_TEST(attempts_of_requests_that_still_run_are_no_amplification)
{
    struct upstream *upstream = listed("app");
    upstream->tally.attempts = 56;
    count_requests(upstream, REQUEST_FAILURE, 1);
    pass_seconds(1);
    json_t *status = report();
    double amplification = 0;
    json_unpack(status, "{s[{s{sf}}]}", "upstreams", "last_minute", "amplification",
                &amplification);
    ck_assert_double_eq(amplification, 1);
    ck_assert_uint_eq(recent_point(series_of("app")->recent, history.step).attempts, 1);
    json_decref(status);
}

START_TEST(the_headline_is_the_worst_of_the_upstreams_and_the_notices)
{
    play("app", 1, 0, 10);
    metric_set(METRIC_OUTBOX_PENDING, 12);
    metric_set(METRIC_OUTBOX_OLDEST, time(NULL) - 3000);
    assert_headline("No upstream is in trouble", "");
    metric_set(METRIC_OUTBOX_OLDEST, time(NULL) - 10800);
    assert_headline("The outbox's backlog is 3 h old", "12 pending");
    metric_set(METRIC_OUTBOX_DISABLED_ENDPOINTS, 2);
    assert_headline("2 outbox endpoints are disabled", "retryd outbox enable");
    metric_set(METRIC_STORE_FAILING, 1);
    events_record(EVENT_STORE_FAILED, "the disk is full");
    assert_headline("The store is failing", "the disk is full");
    play("app", 1, 10, 0);
    assert_headline("app is failing", "");
}

static const struct {
    const char *address;
    bool forward, tls;
    const char *command;
} listeners[] = {
    {"0.0.0.0:80", false, false, "curl -i http://127.0.0.1:80/"},
    {"[::]:443", false, true, "curl -i 'https://[::1]:443/'"},
    {"10.0.0.1:3128", true, false, "curl -i -x http://10.0.0.1:3128 http://example.com/"},
    {"unix:/run/it's $HOME", false, false,
     "curl -i --unix-socket '/run/it'\\''s $HOME' http://localhost/"},
};

START_TEST(each_kind_of_listener_has_a_command_that_a_shell_reads_as_meant)
{
    struct upstream_config upstream = {.name = "app"};
    struct listener_config config = {.upstream = listeners[_i].forward ? NULL : &upstream,
                                     .tls.cert_file = listeners[_i].tls ? "c.pem" : NULL};
    struct error error;
    ck_assert(address_parse(&config.address, listeners[_i].address, &error));
    json_t *listener = listener_json(&config, &config.address);
    ck_assert_str_eq(json_string_value(json_object_get(listener, "command")),
                     listeners[_i].command);
    json_decref(listener);
}

START_TEST(every_cause_has_a_name_and_a_sentence)
{
    static const int last_codes[] = {
        [CAUSE_ANSWER] = 599, [CAUSE_FAILURE] = FAILURE_SHORTAGE, [CAUSE_CUT] = FAILURE_TIMEOUT,
        [CAUSE_SILENCE] = 0,  [CAUSE_UNSENT] = STOP_COUNT - 1,
    };
    for (int code = 0; code <= last_codes[_i]; code++) {
        char name[CAUSE_NAME_SIZE];
        char text[CAUSE_TEXT_SIZE];
        struct cause cause = {_i, code, .count = 1};
        ck_assert_uint_gt(strlen(cause_name(&cause, name)), 0);
        ck_assert_uint_gt(strlen(cause_text(&cause, text)), 10);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, an_outage_is_told_with_its_time_two_minutes_later);
    tcase_add_test(tests, an_outage_between_two_collections_is_an_incident_too);
    tcase_add_test(tests, an_incident_has_the_failures_from_before_the_verdict_turned);
    tcase_add_test(tests, outages_a_few_minutes_apart_are_two_incidents);
    tcase_add_test(tests, single_failures_neither_outrank_an_outage_nor_push_it_out);
    tcase_add_test(tests, the_most_harmed_leads_those_that_fail);
    tcase_add_loop_test(tests, an_upstream_that_comes_back_is_recovering_and_then_ok, 0,
                        COUNT_OF(returns));
    tcase_add_test(tests, an_upstream_that_only_goes_quiet_has_not_recovered);
    tcase_add_loop_test(tests, a_flaky_upstream_is_seldom_taken_for_recovering, 0, 3);
    tcase_add_test(tests, the_cause_is_the_present_one_and_outlasts_a_flood_of_refusals);
    tcase_add_test(tests, a_breaker_that_stays_open_keeps_the_cause_that_opened_it);
    tcase_add_test(tests, silence_is_a_warning_within_seconds_and_then_an_outage);
    tcase_add_test(tests, a_busy_minute_does_not_hide_that_all_its_clients_now_hang);
    tcase_add_test(tests, a_busy_minute_does_not_hide_that_all_its_clients_now_fail);
    tcase_add_test(tests, a_route_that_is_always_slow_is_given_its_time);
    tcase_add_test(tests, attempts_of_requests_that_still_run_are_no_amplification);
    tcase_add_test(tests, the_headline_is_the_worst_of_the_upstreams_and_the_notices);
    tcase_add_loop_test(tests, each_kind_of_listener_has_a_command_that_a_shell_reads_as_meant, 0,
                        COUNT_OF(listeners));
    tcase_add_loop_test(tests, every_cause_has_a_name_and_a_sentence, 0, CAUSE_UNSENT + 1);
}
