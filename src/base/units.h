/* Durations, sizes and ratios as people write them. */
#pragma once

#include "base/error.h"

#include <stdint.h>

enum {
    UNITS_TEXT_SIZE = 32
};

/* None takes a negative number or one above 2^53. The error does not repeat `text`. */
bool units_parse_number(const char *text, double *number, struct error *error);
bool units_parse_duration(const char *text, int64_t *duration_us, struct error *error);
bool units_parse_size(const char *text, int64_t *bytes, struct error *error);
bool units_parse_ratio(const char *text, double *ratio, struct error *error);

/* Each writes a form that its parser reads, and returns `text`. */
const char *units_format_duration(int64_t duration_us, char text[UNITS_TEXT_SIZE]);
const char *units_format_size(int64_t bytes, char text[UNITS_TEXT_SIZE]);

/* The ending of a noun that follows `count`. */
static inline const char *units_plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}
