/* The wait that a response asks for. */
#include "http/retry_after.h"

#include "base/time.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

enum {
    VALUE_SIZE = 512, /* room for the longest number that a double prints as */
};

/* False when the field is absent or cannot be a wait. */
static bool copy_value(const struct head *response, enum field_id id, char text[VALUE_SIZE])
{
    struct str value = head_value(response, id);
    if (value.len >= VALUE_SIZE) {
        /* Enough of it to tell an enormous number from nonsense. */
        value.len = VALUE_SIZE - 1;
    }
    *str_put(text, value) = '\0';
    return value.len > 0;
}

static int64_t number_us(const char *text, int64_t unit_us)
{
    /* strtod alone would also take hexadecimal, "inf" and "nan". */
    if (text[strspn(text, "0123456789.eE+-")] != '\0') {
        return 0;
    }
    char *end = NULL;
    double wait_us = round(strtod(text, &end) * (double)unit_us);
    if (*end != '\0' || wait_us <= 0) {
        return 0;
    }
    return wait_us >= (double)NEVER_US ? NEVER_US : (int64_t)wait_us;
}

static bool parse_date(const char *text, const char *form, struct tm *date)
{
    *date = (struct tm){0};
    const char *end = strptime(text, form, date);
    return end && *end == '\0';
}

/* Two digits mean the latest such year that is at most 50 years away (RFC 9110, section 5.6.7). */
static int year_near(int year, int64_t wall_us)
{
    struct tm now;
    gmtime_r(&(time_t){wall_us / SECOND_US}, &now);
    int latest = now.tm_year + 50;
    return latest - (latest - year % 100) % 100;
}

static int64_t date_us(const char *text, int64_t wall_us)
{
    struct tm date;
    if (parse_date(text, "%a, %d-%b-%y %H:%M:%S GMT", &date)) {
        date.tm_year = year_near(date.tm_year, wall_us);
    } else if (!parse_date(text, "%a, %d %b %Y %H:%M:%S GMT", &date) &&
               !parse_date(text, "%a %b %d %H:%M:%S %Y", &date)) {
        return 0;
    }
    return time_max(0, (int64_t)timegm(&date) * SECOND_US - wall_us);
}

int64_t retry_after_us(const struct head *response, int64_t wall_us)
{
    char text[VALUE_SIZE];
    int64_t wait_us = 0;
    if (copy_value(response, FIELD_RETRY_AFTER_MS, text)) {
        wait_us = number_us(text, MILLISECOND_US);
    }
    if (wait_us == 0 && copy_value(response, FIELD_RETRY_AFTER, text)) {
        wait_us = number_us(text, SECOND_US);
        return wait_us > 0 ? wait_us : date_us(text, wall_us);
    }
    return wait_us;
}
