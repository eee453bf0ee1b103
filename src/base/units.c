/* Parses and prints numbers with units. */
#include "base/units.h"

#include "base/str.h"
#include "base/time.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct unit {
    const char *name;
    int64_t scale;
};

/* Largest first, and ended by a NULL name. */
static const struct unit duration_units[] = {
    {"d", 86400 * SECOND_US}, {"h", 3600 * SECOND_US}, {"m", 60 * SECOND_US},
    {"s", SECOND_US},         {"ms", MILLISECOND_US},  {0},
};
static const struct unit size_units[] = {
    {"GiB", 1 << 30},
    {"GB", 1000000000},
    {"MiB", 1 << 20},
    {"MB", 1000000},
    {"KiB", 1 << 10},
    {"KB", 1000},
    {"B", 1},
    {"", 1},
    {0},
};

/* Every whole number up to here is exact as a double. */
static const double largest_amount = 0x1p53;

static const char *skip_spaces(const char *text)
{
    return text + strspn(text, " ");
}

/* Advances over a decimal number. strtod alone would also take "nan", "inf" and hexadecimal. */
static bool take_number(const char **text, double *number)
{
    char *end = NULL;
    *number = strtod(*text, &end);
    size_t length = (size_t)(end - *text);
    if (length == 0 || strspn(*text, "0123456789.eE+-") < length) {
        return false;
    }
    *text = skip_spaces(end);
    return true;
}

/* Advances over a word; NULL unless it names one of `units`. */
static const struct unit *take_unit(const char **text, const struct unit *units)
{
    struct str word = {*text, 0};
    while (isalpha((unsigned char)word.ptr[word.len])) {
        word.len++;
    }
    *text = skip_spaces(*text + word.len);
    while (units->name && !str_equal_nocase(word, str_from(units->name))) {
        units++;
    }
    return units->name ? units : NULL;
}

static bool check_amount(double amount, struct error *error)
{
    if (amount < 0) {
        return error_set(error, "it cannot be negative");
    }
    return amount <= largest_amount || error_set(error, "it is too large");
}

static int64_t nearest_whole(double amount)
{
    int64_t whole = (int64_t)amount;
    return whole + (amount - (double)whole >= 0.5);
}

bool units_parse_number(const char *text, double *number, struct error *error)
{
    if (!take_number(&text, number) || *text != '\0') {
        return error_set(error, "expected a number");
    }
    return check_amount(*number, error);
}

bool units_parse_duration(const char *text, int64_t *duration_us, struct error *error)
{
    double total_us = 0;
    double number = 0;
    if (units_parse_number(text, &number, error)) {
        *duration_us = 0;
        return number == 0 ||
               error_set(error, "a duration needs a unit, as in %gms or %gs", number, number);
    }
    do {
        const struct unit *unit =
            take_number(&text, &number) ? take_unit(&text, duration_units) : NULL;
        if (!unit) {
            return error_set(error, "expected a duration with a unit: 250ms, 1.5s, 2m, 1h or 7d");
        }
        total_us += number * (double)unit->scale;
        if (!check_amount(number, error) || !check_amount(total_us, error)) {
            return false;
        }
    } while (*text != '\0');
    /* Rounding must not make a 0, which turns a timeout off. */
    *duration_us = time_max(nearest_whole(total_us), total_us > 0);
    return true;
}

bool units_parse_size(const char *text, int64_t *bytes, struct error *error)
{
    double number = 0;
    const struct unit *unit = take_number(&text, &number) ? take_unit(&text, size_units) : NULL;
    if (!unit || *text != '\0') {
        return error_set(error, "expected a size in B, KiB, MiB, GiB, KB, MB or GB, such as 64KiB");
    }
    double amount = number * (double)unit->scale;
    if (!check_amount(amount, error)) {
        return false;
    }
    *bytes = nearest_whole(amount);
    return unit->scale > 1 || (double)*bytes == amount ||
           error_set(error, "expected a whole number of bytes, or a unit such as MiB");
}

bool units_parse_ratio(const char *text, double *ratio, struct error *error)
{
    if (!take_number(&text, ratio) || (*text != '\0' && strcmp(text, "%") != 0)) {
        return error_set(error, "expected a ratio such as 0.1 or 10%%");
    }
    if (*text == '%') {
        *ratio /= 100;
    }
    return check_amount(*ratio, error);
}

const char *units_format_duration(int64_t duration_us, char text[UNITS_TEXT_SIZE])
{
    /* Days are only read, so that what is printed suits a release that does not know them. */
    const struct unit *unit = duration_units + 1;
    /* Seconds and milliseconds may have a fraction; "1.5m" would be harder to read than "90s". */
    while (unit[1].name && (duration_us < unit->scale ||
                            (unit->scale > SECOND_US && duration_us % unit->scale != 0))) {
        unit++;
    }
    snprintf(text, UNITS_TEXT_SIZE, "%.15g%s", (double)duration_us / (double)unit->scale,
             duration_us == 0 ? "" : unit->name);
    return text;
}

const char *units_format_size(int64_t bytes, char text[UNITS_TEXT_SIZE])
{
    const struct unit *unit = size_units;
    while (unit->scale > 1 && (bytes == 0 || bytes % unit->scale != 0)) {
        unit++;
    }
    snprintf(text, UNITS_TEXT_SIZE, "%" PRId64 "%s", bytes / unit->scale, unit->name);
    return text;
}
