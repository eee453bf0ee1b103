/* The wait that a response asks for. */
#include "fixture.h"

#include "base/rng.h"
#include "base/time.h"
#include "http/retry_after.h"

#include <stdlib.h>
#include <time.h>

/* Sunday, 4 January 2026, at noon. */
#define NOW_US (1767528000 * SECOND_US)
#define DAY_US (86400 * SECOND_US)

static const struct {
    const char *fields;
    int64_t wait_us;
} cases[] = {
    {"X: 1", 0},
    {"Retry-After: 120", 120 * SECOND_US},
    {"retry-after:\t007 ", 7 * SECOND_US},
    {"Retry-After: 1.5", 1500 * MILLISECOND_US},
    {"Retry-After: .25", 250 * MILLISECOND_US},
    {"Retry-After: 1e-3", MILLISECOND_US},
    {"Retry-After: 2\r\nRetry-After: 9", 2 * SECOND_US},
    {"Retry-After-Ms: 2.5", 2500},
    {"Retry-After: 9\r\nRetry-After-Ms: 20", 20 * MILLISECOND_US},
    {"Retry-After: 9\r\nRetry-After-Ms: soon", 9 * SECOND_US},
    {"Retry-After: 9\r\nRetry-After-Ms: 0", 9 * SECOND_US},
    {"Retry-After: Sun, 04 Jan 2026 12:00:30 GMT", 30 * SECOND_US},
    {"Retry-After: Sunday, 04-Jan-26 12:00:30 GMT", 30 * SECOND_US},
    {"Retry-After: Sun Jan  4 12:00:30 2026", 30 * SECOND_US},
    {"Retry-After: Saturday, 04-Jan-76 12:00:00 GMT", 18262 * DAY_US},
    {"Retry-After: Tuesday, 04-Jan-77 12:00:00 GMT", 0},
    {"Retry-After: Sun, 04 Jan 2026 11:59:59 GMT", 0},
    {"Retry-After: Sun, 04 Jan 2026 12:00:30 CET", 0},
    {"Retry-After: Sun, 04 Jan 2026 25:00:00 GMT", 0},
    {"Retry-After-Ms: Sun, 04 Jan 2026 12:00:30 GMT", 0},
    {"Retry-After:", 0},
    {"Retry-After: 0", 0},
    {"Retry-After: -5", 0},
    {"Retry-After: -1e999", 0},
    {"Retry-After: 5s", 0},
    {"Retry-After: 1,5", 0},
    {"Retry-After: 1.2.3", 0},
    {"Retry-After: 0x10", 0},
    {"Retry-After: inf", 0},
    {"Retry-After: NaN", 0},
    {"Retry-After: 9223372036854775807", NEVER_US},
    {"Retry-After: 1e999", NEVER_US},
    {"Retry-After: 1\r\nRetry-After-Ms: 99999999999999999999", NEVER_US},
};

#define DATE "Date: Sun, 04 Jan 2026 11:00:00 GMT\r\n" /* an hour behind the clock */
#define SPENT "X-RateLimit-Remaining: 0\r\nX-RateLimit-Reset: "
#define OPENAI "x-ratelimit-remaining-tokens: 0\r\nx-ratelimit-reset-tokens: "
#define ANTHROPIC \
    "anthropic-ratelimit-input-tokens-remaining: 0\r\nanthropic-ratelimit-input-tokens-reset: "

static const struct {
    const char *fields;
    int64_t wait_ms;
} limits[] = {
    {"RateLimit: \"default\";r=0;t=30", 30000},
    {"ratelimit: day; t=30; pk=:cHJvamVjdA==:; r=0", 30000},
    {"RateLimit: \"default\";r=1;t=30", 0},
    {"RateLimit: \"default\";r=0", 0},
    {"RateLimit: \"default\";t=30", 0},
    {"RateLimit: \"default\";r=0;t=0", 1000},
    {"RateLimit: \"a\";r=0;t=2, \"b\";r=5;t=60, \"c\";r=0;t=9, \"d\";r=0;t=3", 9000},
    {"RateLimit: \"a\";r=0;t=9\r\nRateLimit: \"b\";r=0;t=2", 9000},
    {"RateLimit: \"a;r=0;t=9,\\\";r=0;t=9;\";r=4;t=2", 0},
    {"RateLimit: \"a,b\";r=0;t=2", 2000},
    {"RateLimit: limit=100, remaining=0, reset=7", 7000},
    {"RateLimit: limit=100, remaining=3, reset=7", 0},
    {"RateLimit-Policy: \"default\";r=0;t=30", 0},
    {"RateLimit-Reset: 2\r\nRateLimit-Remaining: 0", 2000},
    {"RateLimit-Reset: 2\r\nRateLimit-Remaining: 10", 0},
    {"RateLimit-Reset: 2\r\nX-RateLimit-Remaining: 0", 0},
    {"RateLimit-Reset: 2", 0},
    {"RateLimit-Remaining: 0", 0},
    {"X-Rate-Limit-Remaining: 0\r\nx-rate-limit-reset: 1767528005", 5000},
    {"X-RateLimit-Remaining: 0.0\r\nX-RateLimit-Reset: 4", 4000},
    {"X-RateLimit-Remaining: -1\r\nX-RateLimit-Reset: 4", 0},
    {"X-RateLimit-Remaining:\r\nX-RateLimit-Reset: 4", 0},
    {"X-Quota-Remaining: 0\r\nX-Quota-Reset: 4", 0},
    {SPENT "2.5", 2500},
    {SPENT "2592000", 2592000000},
    {SPENT "1767528030", 30000},
    {SPENT "1767528030.25", 30250},
    {SPENT "1767528030250", 30250},
    {SPENT "1767528000", 1000},
    {SPENT "1767520000", 1000},
    {SPENT "0", 1000},
    {SPENT "-3", 1000},
    {SPENT "Sun, 04 Jan 2026 12:00:30 GMT", 30000},
    {SPENT "soon", 0},
    {SPENT "", 0},
    {OPENAI "6m0s", 360000},
    {OPENAI "1h2m3.5s", 3723500},
    {OPENAI "17ms", 17},
    {OPENAI "0s", 1000},
    {OPENAI "6x", 0},
    {OPENAI "2s\r\nx-ratelimit-remaining-requests: 9\r\nx-ratelimit-reset-requests: 1m", 2000},
    {OPENAI "2s\r\nx-ratelimit-remaining-requests: 0\r\nx-ratelimit-reset-requests: 1m", 60000},
    {OPENAI "2s\r\nRateLimit: a;r=0;t=1", 2000},
    {ANTHROPIC "2026-01-04T12:00:30Z", 30000},
    {ANTHROPIC "2026-01-04T12:00:30.250Z", 30250},
    {ANTHROPIC "2026-01-04T17:30:30+05:30", 30000},
    {ANTHROPIC "2026-01-04T04:00:30.5-08:00", 30500},
    {ANTHROPIC "2026-01-04T11:59:00Z", 1000},
    {ANTHROPIC "2026-01-04T12:00:30", 0},
    {ANTHROPIC "2026-01-04T12:00:30Zulu", 0},
    {ANTHROPIC "2026-13-04T12:00:30Z", 0},
    /* Times are read against Date. */
    {DATE SPENT "1767524430", 30000},
    {DATE SPENT "30", 30000},
    {DATE ANTHROPIC "2026-01-04T11:00:30Z", 30000},
    {DATE "Retry-After: Sun, 04 Jan 2026 11:00:30 GMT", 30000},
    {DATE "Retry-After: Sun, 04 Jan 2026 11:00:00 GMT", 0},
    {"Date: today\r\n" SPENT "1767528030", 30000},
    /* A reset comes last. */
    {SPENT "30\r\nRetry-After: 2", 2000},
    {SPENT "30\r\nRetry-After-Ms: 2", 2},
    {SPENT "30\r\nRetry-After: soon", 30000},
    {SPENT "30\r\nRetry-After: Sun, 04 Jan 2026 11:00:00 GMT", 30000},
};

START_TEST(a_spent_limit_names_its_reset)
{
    const struct head *response = head_from("HTTP/1.1 429 Slow\r\n%s", limits[_i].fields);
    ck_assert_int_eq(retry_after_us(response, NOW_US), limits[_i].wait_ms * MILLISECOND_US);
}

START_TEST(an_enormous_reset_is_too_long_a_wait)
{
    ck_assert_int_eq(retry_after_us(head_from("HTTP/1.1 429\r\n" SPENT "1e999"), NOW_US), NEVER_US);
}

START_TEST(each_form_gives_its_wait)
{
    const struct head *response = head_from("HTTP/1.1 429 Slow\r\n%s", cases[_i].fields);
    ck_assert_int_eq(retry_after_us(response, NOW_US), cases[_i].wait_us);
}

START_TEST(a_number_of_any_length_is_too_long_a_wait)
{
    ck_assert_int_eq(retry_after_us(head_from("HTTP/1.1 429\r\nRetry-After: 1%02000d", 0), NOW_US),
                     NEVER_US);
}

START_TEST(the_date_forms_agree_whatever_the_local_zone)
{
    setenv("TZ", "EST5EDT,M3.2.0,M11.1.0", 1);
    tzset();
    struct rng rng = {1};
    for (int i = 0; i < 1000; i++) {
        int64_t now_us = rng_between(&rng, 0, 3 * NOW_US);
        time_t then = now_us / SECOND_US + rng_between(&rng, 1, 40 * 365 * 86400);
        struct tm date;
        char day[32], month[32], time[32], full[64];
        gmtime_r(&then, &date);
        strftime(day, sizeof day, "%A", &date);
        strftime(month, sizeof month, "%d-%b", &date);
        strftime(time, sizeof time, "%T", &date);
        strftime(full, sizeof full, i % 2 ? "%a, %d %b %Y %T GMT" : "%a %b %e %T %Y", &date);
        const struct head *responses[] = {
            head_from("HTTP/1.1 429\r\nRetry-After: %s", full),
            head_from("HTTP/1.1 429\r\nRetry-After: %s, %s-%02d %s GMT", day, month,
                      date.tm_year % 100, time),
        };
        ck_assert_int_eq(retry_after_us(responses[0], now_us), then * SECOND_US - now_us);
        ck_assert_int_eq(retry_after_us(responses[1], now_us), then * SECOND_US - now_us);
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_spent_limit_names_its_reset, 0, COUNT_OF(limits));
    tcase_add_test(tests, an_enormous_reset_is_too_long_a_wait);
    tcase_add_loop_test(tests, each_form_gives_its_wait, 0, COUNT_OF(cases));
    tcase_add_test(tests, a_number_of_any_length_is_too_long_a_wait);
    tcase_add_test(tests, the_date_forms_agree_whatever_the_local_zone);
}
