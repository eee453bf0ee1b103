/* Formats one log line, as logfmt text or as JSON. */
#pragma once

#include "config/config.h"

#include <time.h>

enum {
    LOG_VALUE_SIZE = 1024, /* a longer value is cut */
    LOG_LINE_SIZE = 16384,
    LOG_TIME_SIZE = 48,
};

struct log_field {
    const char *name;
    struct str text; /* any bytes; with a NULL pointer, the field is `number` */
    int64_t number;
};

#define LOG_STR(key, value) ((struct log_field){.name = (key), .text = (value)})
#define LOG_TEXT(key, value) LOG_STR(key, str_from(value))
#define LOG_NUMBER(key, value) ((struct log_field){.name = (key), .number = (value)})

struct log_record {
    struct timespec time;
    enum log_level level;
    const char *event;
    const struct log_field *fields;
    size_t field_count;
};

/* The length of the line, with its newline; 0 when it does not fit or memory is short. */
size_t log_format(enum log_format format, const struct log_record *record,
                  char line[LOG_LINE_SIZE]);

/* As a line has it: RFC 3339, in UTC, to the millisecond. */
void log_format_time(struct timespec time, char text[LOG_TIME_SIZE]);
