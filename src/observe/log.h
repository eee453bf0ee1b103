/* Log lines on stderr, as text or JSON. Any thread may log, and none ever waits for the reader. */
#pragma once

#include "config/config.h"

struct log_field {
    const char *name;
    struct str text; /* any bytes; with a NULL pointer, the field is `number` */
    int64_t number;
};

#define LOG_STR(key, value) ((struct log_field){.name = (key), .text = (value)})
#define LOG_TEXT(key, value) LOG_STR(key, str_from(value))
#define LOG_NUMBER(key, value) ((struct log_field){.name = (key), .number = (value)})

/* LOG(LEVEL_INFO, "retry", LOG_TEXT("upstream", name), LOG_NUMBER("attempt", 2)) */
#define LOG(level, event, ...)                                 \
    log_write(level, event, (struct log_field[]){__VA_ARGS__}, \
              COUNT_OF(((struct log_field[]){__VA_ARGS__})))

bool log_start(const struct log_settings *settings, struct error *error);
void log_configure(const struct log_settings *settings);

/* Writes what is queued, unless the reader has stalled. */
void log_stop(void);

void log_write(enum log_level level, const char *event, const struct log_field *fields,
               size_t count);
