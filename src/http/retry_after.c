/*
 * The wait that a response asks for. Beside Retry-After, services report their rate limits in two
 * shapes: one RateLimit field, or a pair of fields whose names differ only in "remaining" and
 * "reset". They disagree on how a reset is written, even under one name, so its form decides.
 */
#include "http/retry_after.h"

#include "base/time.h"
#include "base/units.h"
#include "http/date.h"
#include "http/params.h"

#include <math.h>
#include <stdlib.h>

enum {
    VALUE_SIZE = 512,     /* room for the longest number that a double prints as */
    MAX_SPENT_PAIRS = 16, /* each costs a search of the head, so any more are ignored */
};

/* As a wait this is 31 years, and as a Unix time it is in 2001. */
#define FIRST_UNIX_TIME 1e9

/* How the names of a pair begin. */
static const struct str pair_prefixes[] = {
    STR_INIT("RateLimit-"),
    STR_INIT("X-RateLimit-"),
    STR_INIT("X-Rate-Limit-"),
    STR_INIT("Anthropic-RateLimit-"),
};

/* What is cut from a longer value leaves enough to tell an enormous number from nonsense. */
static const char *terminated(struct str value, char text[VALUE_SIZE])
{
    value.len = value.len < VALUE_SIZE ? value.len : VALUE_SIZE - 1;
    *str_put(text, value) = '\0';
    return text;
}

static bool parse_number(struct str value, double *number)
{
    char text[VALUE_SIZE];
    /* strtod alone would also take hexadecimal, "inf" and "nan". */
    if (value.len == 0 || text[strspn(terminated(value, text), "0123456789.eE+-")] != '\0') {
        return false;
    }
    char *end = NULL;
    *number = strtod(text, &end);
    return *end == '\0';
}

static int64_t clamp_us(double wait_us)
{
    return wait_us >= (double)NEVER_US ? NEVER_US : llround(fmax(wait_us, 0));
}

static int64_t number_us(struct str value, int64_t unit_us)
{
    double number = 0;
    return parse_number(value, &number) ? clamp_us(number * (double)unit_us) : 0;
}

/* The upstream's own clock is the one that its times are right by. */
static int64_t until_us(double time_us, const struct head *response, int64_t wall_us)
{
    int64_t sent_us = 0;
    bool dated = date_parse_http(head_value(response, FIELD_DATE), wall_us, &sent_us);
    return clamp_us(time_us - (double)(dated ? sent_us : wall_us));
}

/* A reset is seconds, a Unix time in seconds or milliseconds, a date, or a duration like 6m0s. */
static int64_t reset_us(struct str value, const struct head *response, int64_t wall_us)
{
    char text[VALUE_SIZE];
    double number = 0;
    int64_t time_us = 0, wait_us = 0;
    if (parse_number(value, &number)) {
        double unit_us = number < FIRST_UNIX_TIME * 1000 ? SECOND_US : MILLISECOND_US;
        wait_us = number < FIRST_UNIX_TIME ? clamp_us(number * unit_us)
                                           : until_us(number * unit_us, response, wall_us);
    } else if (date_parse_rfc3339(value, &time_us) || date_parse_http(value, wall_us, &time_us)) {
        wait_us = until_us((double)time_us, response, wall_us);
    } else if (!units_parse_duration(terminated(value, text), &wait_us, &(struct error){0})) {
        return 0;
    }
    /* Resets are rounded to seconds, so one that seems past may be just ahead. */
    return wait_us > 0 ? wait_us : SECOND_US;
}

/* Azure sends -1 for a limit that it does not count. */
static bool is_spent(struct str remaining)
{
    double number = 0;
    return parse_number(remaining, &number) && number == 0;
}

/* `"day";r=0;t=30, "hour";r=9;t=5` or, up to the IETF's seventh draft, `remaining=0, reset=30`. */
static int64_t ratelimit_field_us(struct str value, const struct head *response, int64_t wall_us)
{
    if (is_spent(params_find(value, ',', STR("remaining")))) {
        return reset_us(params_find(value, ',', STR("reset")), response, wall_us);
    }
    int64_t wait_us = 0;
    while (value.len > 0) {
        struct str limit = params_cut(&value, ',');
        if (is_spent(params_find(limit, ';', STR("r")))) {
            wait_us =
                time_max(wait_us, reset_us(params_find(limit, ';', STR("t")), response, wall_us));
        }
    }
    return wait_us;
}

/* What stands on each side of "remaining" or "reset" in the names of a pair. */
struct pair_name {
    struct str before, after;
};

static bool names_remaining(struct str name, struct pair_name *pair)
{
    struct str rest = name;
    size_t i = 0;
    while (i < COUNT_OF(pair_prefixes) && !str_take_nocase(&rest, pair_prefixes[i])) {
        i++;
    }
    for (; i < COUNT_OF(pair_prefixes) && rest.len > 0; str_cut(&rest, '-')) {
        *pair = (struct pair_name){{name.ptr, name.len - rest.len}, rest};
        if (str_take_nocase(&pair->after, STR("remaining"))) {
            return true;
        }
    }
    return false;
}

static struct str find_reset(const struct head *response, const struct pair_name *pair)
{
    for (size_t i = 0; i < response->field_count; i++) {
        struct str name = response->fields[i].name;
        if (str_take_nocase(&name, pair->before) && str_take_nocase(&name, STR("reset")) &&
            str_equal_nocase(name, pair->after)) {
            return response->fields[i].value;
        }
    }
    return (struct str){0};
}

static int64_t latest_reset_us(const struct head *response, int64_t wall_us)
{
    int64_t wait_us = 0;
    size_t spent_pairs = 0;
    for (size_t i = 0; i < response->field_count && spent_pairs < MAX_SPENT_PAIRS; i++) {
        const struct field *field = &response->fields[i];
        struct pair_name pair;
        if (str_equal_nocase(field->name, STR("RateLimit"))) {
            wait_us = time_max(wait_us, ratelimit_field_us(field->value, response, wall_us));
        } else if (names_remaining(field->name, &pair) && is_spent(field->value)) {
            wait_us = time_max(wait_us, reset_us(find_reset(response, &pair), response, wall_us));
            spent_pairs++;
        }
    }
    return wait_us;
}

static int64_t retry_after_field_us(const struct head *response, int64_t wall_us)
{
    struct str value = head_value(response, FIELD_RETRY_AFTER);
    int64_t time_us = 0;
    return date_parse_http(value, wall_us, &time_us) ? until_us((double)time_us, response, wall_us)
                                                     : number_us(value, SECOND_US);
}

int64_t retry_after_us(const struct head *response, int64_t wall_us)
{
    int64_t wait_us = number_us(head_value(response, FIELD_RETRY_AFTER_MS), MILLISECOND_US);
    if (wait_us == 0) {
        wait_us = retry_after_field_us(response, wall_us);
    }
    return wait_us > 0 ? wait_us : latest_reset_us(response, wall_us);
}
