/*
 * Turns log events into lines for a person who is watching a build. A line names the host and
 * never a path, since CI logs are often public and a path can hold a secret.
 */
#include "exec/report.h"

#include "observe/escape.h"
#include "observe/log.h"

#include <stdatomic.h>
#include <stdio.h>

/* A {name} is that field of the event. The first sentence whose fields are all there wins. */
static const struct sentence {
    const char *event;
    const char *text;
} sentences[] = {
    {"retry", "{method} {upstream}: {reason} on attempt {attempt}; retrying in {delay_ms} ms"},
    {"resend", "{method} {upstream}: the connection had closed; retrying"},
    {"stop", "{method} {upstream}: giving up after attempt {attempts} ({reason}): {cause}"},
    {"stop", "{method} {upstream}: giving up after attempt {attempts} ({reason}): {status}"},
    {"failed", "{method} {upstream}: {cause}"},
    {"cut", "{method} {upstream}: the response was cut after {bytes} bytes: {cause}"},
    {"refused", "refused a request: {cause}"},
    {"interception off", "no retries for {host} for now: {cause}"},
    {"bypassed", "no retries for {scheme}, which keeps the proxy that was set for it: {cause}"},
    {"no trust store",
     "no retries for public https hosts, since this machine has no CAs: install {package}"},
    {"spans dropped", "{spans} spans were not exported: {cause}"},
    {"summary", "{retries} in all; {failures} failed for good"},
};

static bool is_quiet;
static atomic_long retries;
static atomic_long failures;

static const struct log_field *find_field(const struct log_record *record, struct str name)
{
    for (size_t i = 0; i < record->field_count; i++) {
        if (str_equal(str_from(record->fields[i].name), name)) {
            return &record->fields[i];
        }
    }
    return NULL;
}

static char *put_value(char *end, const struct log_field *field)
{
    char space[LOG_VALUE_SIZE];
    return str_put(end, field->text.ptr ? escape_bytes(field->text, space, sizeof space)
                                        : str_from_count((uint64_t)field->number, space));
}

/* A line has room for far more values than any sentence has. */
static size_t put_sentence(struct str text, const struct log_record *record, char *line)
{
    char *end = str_put(line, STR("retryd: "));
    for (end = str_put(end, str_cut(&text, '{')); text.len > 0;) {
        const struct log_field *field = find_field(record, str_cut(&text, '}'));
        if (!field) {
            return 0;
        }
        end = str_put(put_value(end, field), str_cut(&text, '{'));
    }
    *end++ = '\n';
    return (size_t)(end - line);
}

static bool is(const struct log_record *record, const char *event)
{
    return strcmp(record->event, event) == 0;
}

static size_t format(const struct log_record *record, char line[LOG_LINE_SIZE])
{
    retries += is(record, "retry") || is(record, "resend");
    failures += is(record, "stop") || is(record, "failed") || is(record, "cut");
    size_t length = 0;
    for (size_t i = 0; !is_quiet && length == 0 && i < COUNT_OF(sentences); i++) {
        if (is(record, sentences[i].event)) {
            length = put_sentence(str_from(sentences[i].text), record, line);
        }
    }
    return length == 0 && record->level == LEVEL_ERROR ? log_format(FORMAT_TEXT, record, line)
                                                       : length;
}

void report_start(bool quiet)
{
    is_quiet = quiet;
    log_replace_format(format);
}

static const char *counted(char *text, size_t size, long count, const char *one, const char *many)
{
    snprintf(text, size, "%ld %s", count, count == 1 ? one : many);
    return text;
}

void report_summary(void)
{
    char texts[2][2 * STR_COUNT_SIZE];
    if (retries > 0) {
        LOG(LEVEL_INFO, "summary",
            LOG_TEXT("retries", counted(texts[0], sizeof texts[0], retries, "retry", "retries")),
            LOG_TEXT("failures",
                     counted(texts[1], sizeof texts[1], failures, "request", "requests")));
    }
}
