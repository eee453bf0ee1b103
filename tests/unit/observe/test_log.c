/* The spelling of log lines, and the queue, with stderr replaced by a pipe. */
#include "../suite.h"
#include "base/rng.h"
#include "observe/log.h"
#include "observe/metrics.h"

#include <fcntl.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    FLOOD = 3000 /* lines, which are more than the queue holds */
};

static char line[LOG_LINE_SIZE + 1];
static int real_stderr;

static const char *spell(enum log_format format, struct log_field field)
{
    struct log_record record = {{86400, 5000000}, LEVEL_WARN, "test", &field, 1};
    line[log_format(format, &record, line)] = '\0';
    return line;
}

static const char *spell_value(struct str value)
{
    return strstr(spell(FORMAT_TEXT, LOG_STR("key", value)), "key=") + strlen("key=");
}

static FILE *start_on_pipe(int flags)
{
    int ends[2];
    struct error error;
    ck_assert_int_eq(pipe(ends), 0);
    fcntl(ends[1], F_SETFL, flags);
    real_stderr = dup(STDERR_FILENO);
    dup2(ends[1], STDERR_FILENO);
    close(ends[1]);
    ck_assert(log_start(&(struct log_settings){.level = LEVEL_INFO}, &error));
    return fdopen(ends[0], "r");
}

static void stop(void)
{
    log_stop();
    dup2(real_stderr, STDERR_FILENO);
}

static const char *const busy_events[] = {
    "access", "refused", "retry",          "stop",      "failed",
    "cut",    "breaker", "config warning", "listening", "an event with no lane of its own",
};

static void flood(const char *event)
{
    char padding[1000] = "";
    memset(padding, 'x', sizeof(padding) - 1);
    for (int i = 0; i < FLOOD; i++) {
        LOG(LEVEL_INFO, event, LOG_NUMBER("flood", i), LOG_TEXT("padding", padding));
    }
}

START_TEST(both_formats_have_time_level_and_event)
{
    ck_assert_str_eq(spell(FORMAT_TEXT, LOG_NUMBER("n", -7)),
                     "time=1970-01-02T00:00:00.005Z level=warn event=test n=-7\n");
    ck_assert_str_eq(spell(FORMAT_JSON, LOG_NUMBER("n", -7)),
                     "{\"time\":\"1970-01-02T00:00:00.005Z\",\"level\":\"warn\",\"event\":\"test\","
                     "\"n\":-7}\n");
}

START_TEST(an_event_of_several_words_stays_one_value)
{
    struct log_record record = {.level = LEVEL_ERROR, .event = "reload failed"};
    line[log_format(FORMAT_TEXT, &record, line)] = '\0';
    ck_assert_str_eq(strstr(line, "event="), "event=\"reload failed\"\n");
}

START_TEST(a_value_cannot_forge_a_field_or_a_line)
{
    ck_assert_str_eq(spell_value(STR("/plain")), "/plain\n");
    ck_assert_str_eq(spell_value(STR("")), "\"\"\n");
    ck_assert_str_eq(spell_value(STR("a\" b=c")), "\"a\\\" b=c\"\n");
    ck_assert_str_eq(spell_value(STR("\n\0\xff")), "\"\\\\x0a\\\\x00\\\\xff\"\n");
}

START_TEST(a_long_value_is_cut)
{
    static char bytes[100000];
    memset(bytes, 'a', sizeof(bytes));
    const char *value = spell_value((struct str){bytes, sizeof(bytes)});
    ck_assert_uint_le(strlen(value), LOG_VALUE_SIZE);
    ck_assert_str_eq(value + strspn(value, "a"), "...\n");
}

START_TEST(any_bytes_give_one_line_of_valid_json)
{
    struct rng rng = {1};
    for (int round = 0; round < 200; round++) {
        char bytes[600];
        struct str value = {bytes, (size_t)rng_between(&rng, 0, sizeof(bytes))};
        for (size_t i = 0; i < value.len; i++) {
            bytes[i] = (char)rng_next(&rng);
        }
        json_t *parsed = json_loads(spell(FORMAT_JSON, LOG_STR("key", value)), 0, NULL);
        ck_assert(json_is_string(json_object_get(parsed, "key")));
        ck_assert_str_eq(strchr(line, '\n'), "\n");
        json_decref(parsed);
    }
}

START_TEST(only_lines_at_the_level_between_start_and_stop_are_written)
{
    LOG(LEVEL_ERROR, "early", LOG_NUMBER("n", 1));
    log_stop();
    FILE *reader = start_on_pipe(0);
    LOG(LEVEL_DEBUG, "quiet", LOG_NUMBER("n", 2));
    LOG(LEVEL_INFO, "kept", LOG_NUMBER("n", 3));
    stop();
    LOG(LEVEL_ERROR, "late", LOG_NUMBER("n", 4));
    ck_assert_ptr_nonnull(strstr(fgets(line, sizeof(line), reader), "event=kept"));
    ck_assert_ptr_null(fgets(line, sizeof(line), reader));
    fclose(reader);
}

START_TEST(a_flood_hides_no_other_event_and_every_line_is_accounted_for)
{
    int flags = _i % 2 == 0 ? 0 : O_NONBLOCK;
    FILE *reader = start_on_pipe(flags);
    flood(busy_events[_i]);
    LOG(LEVEL_INFO, "reloaded", LOG_NUMBER("n", 1));

    long long seen = 0;
    long long dropped = 0;
    bool reloaded = false;
    while (seen + dropped < FLOOD || !reloaded) {
        const char *count = strstr(fgets(line, sizeof(line), reader), "event=dropped lines=");
        dropped += count != NULL ? strtoll(strrchr(count, '=') + 1, NULL, 10) : 0;
        seen += strstr(line, "flood=") != NULL;
        reloaded |= strstr(line, "event=reloaded") != NULL;
    }
    ck_assert_int_eq(fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK, flags);
    stop();
    ck_assert_int_gt(dropped, 0);
    ck_assert_int_eq(seen + dropped, FLOOD);
    ck_assert_int_eq(metric_get(METRIC_LOG_LINES_DROPPED), dropped);
    fclose(reader);
}

START_TEST(a_reader_that_has_gone_costs_only_the_lines)
{
    fclose(start_on_pipe(0));
    flood("access");
    stop();
    ck_assert_int_eq(metric_get(METRIC_LOG_LINES_DROPPED), FLOOD);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, both_formats_have_time_level_and_event);
    tcase_add_test(tests, an_event_of_several_words_stays_one_value);
    tcase_add_test(tests, a_value_cannot_forge_a_field_or_a_line);
    tcase_add_test(tests, a_long_value_is_cut);
    tcase_add_test(tests, any_bytes_give_one_line_of_valid_json);
    tcase_add_test(tests, only_lines_at_the_level_between_start_and_stop_are_written);
    tcase_add_loop_test(tests, a_flood_hides_no_other_event_and_every_line_is_accounted_for, 0,
                        COUNT_OF(busy_events));
    tcase_add_test(tests, a_reader_that_has_gone_costs_only_the_lines);
}
