/* Formats one log line, as logfmt text or as JSON. */
#pragma once

#include "observe/log.h"

#include <time.h>

enum {
    LOG_VALUE_SIZE = 1024, /* a longer value is cut */
    LOG_LINE_SIZE = 16384,
};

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

/* Returns the length of the line, or 0 for none. It sees every record, on the thread that logs it.
 */
typedef size_t log_formatter(const struct log_record *record, char line[LOG_LINE_SIZE]);

/* Has the log use `format` in place of the configured one. It comes before log_start. */
void log_replace_format(log_formatter *format);
