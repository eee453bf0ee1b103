/* Formats one log line, as logfmt text or as JSON. */
#include "observe/log_format.h"

#include "observe/escape.h"

#include <inttypes.h>
#include <jansson.h>
#include <stdio.h>

enum {
    /* The worst case: every byte escaped, two quotes, a space, an equals sign and a newline. */
    FIELD_ROOM = 2 * LOG_VALUE_SIZE + 5,
};

static const char *const level_names[] = {
    [LEVEL_DEBUG] = "debug",
    [LEVEL_INFO] = "info",
    [LEVEL_WARN] = "warn",
    [LEVEL_ERROR] = "error",
};

void log_format_time(struct timespec time, char text[LOG_TIME_SIZE])
{
    struct tm parts;
    size_t length = strftime(text, LOG_TIME_SIZE, "%FT%T", gmtime_r(&time.tv_sec, &parts));
    snprintf(text + length, LOG_TIME_SIZE - length, ".%03ldZ", time.tv_nsec / 1000000);
}

static char *put_value(char *end, const struct log_field *field)
{
    if (field->text.ptr == NULL) {
        return end + snprintf(end, LOG_VALUE_SIZE, "%" PRId64, field->number);
    }
    char space[LOG_VALUE_SIZE];
    struct str value = escape_bytes(field->text, space, sizeof(space));
    if (value.len > 0 && strpbrk(value.ptr, " \"=\\") == NULL) {
        return mempcpy(end, value.ptr, value.len);
    }
    *end++ = '"';
    for (size_t i = 0; i < value.len; i++) {
        if (value.ptr[i] == '"' || value.ptr[i] == '\\') {
            *end++ = '\\';
        }
        *end++ = value.ptr[i];
    }
    *end++ = '"';
    return end;
}

static size_t format_text(const struct log_record *record, const char *time, char *line)
{
    char *end = line + snprintf(line, LOG_VALUE_SIZE, "time=%s level=%s event=", time,
                                level_names[record->level]);
    end = put_value(end, &LOG_TEXT("event", record->event));
    for (size_t i = 0; i < record->field_count; i++) {
        struct str name = str_from(record->fields[i].name);
        if ((size_t)(end - line) + name.len + FIELD_ROOM > LOG_LINE_SIZE) {
            return 0;
        }
        *end++ = ' ';
        end = mempcpy(end, name.ptr, name.len);
        *end++ = '=';
        end = put_value(end, &record->fields[i]);
    }
    *end++ = '\n';
    return (size_t)(end - line);
}

static json_t *json_value(const struct log_field *field)
{
    if (field->text.ptr == NULL) {
        return json_integer(field->number);
    }
    char space[LOG_VALUE_SIZE];
    return json_string(escape_bytes(field->text, space, sizeof(space)).ptr);
}

static size_t format_json(const struct log_record *record, const char *time, char *line)
{
    json_t *object = json_pack("{ss ss ss}", "time", time, "level", level_names[record->level],
                               "event", record->event);
    bool whole = object != NULL;
    for (size_t i = 0; whole && i < record->field_count; i++) {
        const struct log_field *field = &record->fields[i];
        whole = json_object_set_new(object, field->name, json_value(field)) == 0;
    }
    size_t length = whole ? json_dumpb(object, line, LOG_LINE_SIZE, JSON_COMPACT) : 0;
    json_decref(object);
    if (length == 0 || length >= LOG_LINE_SIZE) {
        return 0;
    }
    line[length] = '\n';
    return length + 1;
}

size_t log_format(enum log_format format, const struct log_record *record, char line[LOG_LINE_SIZE])
{
    char time[LOG_TIME_SIZE];
    log_format_time(record->time, time);
    return (format == FORMAT_JSON ? format_json : format_text)(record, time, line);
}
