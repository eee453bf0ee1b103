/* Reads the dates that HTTP and rate limits use, whatever the local time zone. */
#include "http/date.h"

#include "base/time.h"

#include <time.h>

enum {
    DATE_SIZE = 64,
};

/* Reads `form` from the start of `text`, and leaves what follows it. */
static bool take(struct str *text, const char *form, struct tm *date)
{
    char copy[DATE_SIZE];
    if (text->len == 0 || text->len >= sizeof copy) {
        return false;
    }
    *str_put(copy, *text) = '\0';
    *date = (struct tm){0};
    const char *end = strptime(copy, form, date);
    if (end) {
        *text = str_skip(*text, (size_t)(end - copy));
    }
    return end != NULL;
}

static bool has_form(struct str text, const char *form, struct tm *date)
{
    return take(&text, form, date) && text.len == 0;
}

/* Two digits mean the latest such year that is at most 50 years away (RFC 9110, section 5.6.7). */
static int year_near(int year, int64_t wall_us)
{
    struct tm now;
    gmtime_r(&(time_t){wall_us / SECOND_US}, &now);
    int latest = now.tm_year + 50;
    return latest - (latest - year % 100) % 100;
}

bool date_parse_imf(struct str text, int64_t *time_us)
{
    struct tm date;
    if (!has_form(text, "%a, %d %b %Y %H:%M:%S GMT", &date)) {
        return false;
    }
    *time_us = timegm(&date) * SECOND_US;
    return true;
}

bool date_parse_http(struct str text, int64_t wall_us, int64_t *time_us)
{
    struct tm date;
    if (has_form(text, "%a, %d-%b-%y %H:%M:%S GMT", &date)) {
        date.tm_year = year_near(date.tm_year, wall_us);
    } else if (!has_form(text, "%a %b %d %H:%M:%S %Y", &date)) {
        return date_parse_imf(text, time_us);
    }
    *time_us = timegm(&date) * SECOND_US;
    return true;
}

static int64_t take_fraction_us(struct str *text)
{
    int64_t fraction_us = 0;
    if (str_take(text, STR("."))) {
        for (int64_t digit_us = SECOND_US / 10;
             text->len > 0 && text->ptr[0] >= '0' && text->ptr[0] <= '9'; digit_us /= 10) {
            fraction_us += (text->ptr[0] - '0') * digit_us;
            *text = str_skip(*text, 1);
        }
    }
    return fraction_us;
}

bool date_parse_rfc3339(struct str text, int64_t *time_us)
{
    struct tm date, zone;
    if (!take(&text, "%Y-%m-%dT%H:%M:%S", &date)) {
        return false;
    }
    int64_t fraction_us = take_fraction_us(&text);
    if (!has_form(text, "%z", &zone)) {
        return false;
    }
    *time_us = (timegm(&date) - zone.tm_gmtoff) * SECOND_US + fraction_us;
    return true;
}
