/* Log lines on stderr, as text or JSON. Any thread may log, and none ever waits for the reader. */
#pragma once

#include "observe/log_format.h"

/* LOG(LEVEL_INFO, "retry", LOG_TEXT("upstream", name), LOG_NUMBER("attempt", 2)) */
#define LOG(level, event, ...)                                 \
    log_write(level, event, (struct log_field[]){__VA_ARGS__}, \
              COUNT_OF(((struct log_field[]){__VA_ARGS__})))

bool log_start(const struct log_settings *settings, struct error *error);
void log_configure(const struct log_settings *settings);

/* Whether log.access is on. */
bool log_has_access(void);

/* Returns the line's length, or 0 for none. It sees every record, on the thread that logs it. */
typedef size_t log_formatter(const struct log_record *record, char line[LOG_LINE_SIZE]);

/* Has the log use `format` in place of the configured one. It comes before log_start. */
void log_replace_format(log_formatter *format);

/* Writes what is queued, unless the reader has stalled. */
void log_stop(void);

void log_write(enum log_level level, const char *event, const struct log_field *fields,
               size_t count);
