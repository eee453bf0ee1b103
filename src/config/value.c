/* Reads and prints booleans, numbers, durations and choices. */
#include "config/value.h"

#include "base/units.h"
#include "config/suggest.h"
#include "policy/settings.h"

#include <ctype.h>
#include <strings.h>

#define TRUE_WORDS "true|yes|on"
#define FALSE_WORDS "false|no|off"
#define NUMBER "[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)(e[+-]?[0-9]+)?"
#define DURATION "[0.]+|(" NUMBER " *(ms|s|m|h|d) *)+"

bool value_is_one_of(const char *text, const char *words)
{
    for (struct str rest = str_from(words); rest.len > 0;) {
        if (str_equal_nocase(str_cut(&rest, '|'), str_from(text))) {
            return true;
        }
    }
    return false;
}

char *value_copy(const struct value_input *input, struct str text)
{
    char *copy = arena_copy(input->arena, text);
    if (!copy) {
        error_set(input->error, "out of memory");
    }
    return copy;
}

void value_print(const struct option_spec *option, const void *value, FILE *out)
{
    bool is_list = option->shape == SHAPE_LIST;
    fputs(is_list ? "[" : "", out);
    option->type->print(option, value, out);
    fputs(is_list ? "]" : "", out);
}

static const char *format_number(double number, char *text)
{
    snprintf(text, UNITS_TEXT_SIZE, "%.12g", number);
    return text;
}

static const char *format_size(double bytes, char *text)
{
    return units_format_size((int64_t)bytes, text);
}

static const char *format_duration(double duration_us, char *text)
{
    return units_format_duration((int64_t)duration_us, text);
}

static bool check_bounds(const struct value_input *input, double amount)
{
    const struct option_spec *option = input->option;
    char min[UNITS_TEXT_SIZE];
    char max[UNITS_TEXT_SIZE];
    return (amount >= option->min && amount <= option->max) ||
           error_set(input->error, "it must be from %s to %s",
                     option->type->format_bound(option->min, min),
                     option->type->format_bound(option->max, max));
}

static bool parse_boolean(const struct value_input *input, void *value)
{
    *(bool *)value = value_is_one_of(input->text, TRUE_WORDS);
    return value_is_one_of(input->text, TRUE_WORDS "|" FALSE_WORDS) ||
           error_set(input->error, "expected true or false");
}

static void print_boolean(const struct option_spec *option, const void *value, FILE *out)
{
    (void)option;
    fputs(*(const bool *)value ? "true" : "false", out);
}

static bool parse_number(const struct value_input *input, void *value)
{
    return units_parse_number(input->text, value, input->error) &&
           check_bounds(input, *(double *)value);
}

static void print_number(const struct option_spec *option, const void *value, FILE *out)
{
    char text[UNITS_TEXT_SIZE];
    double number = *(const double *)value;
    fputs(number == AUTO ? "auto" : option->type->format_bound(number, text), out);
}

static bool parse_count(const struct value_input *input, void *value)
{
    double number = 0;
    if (!parse_number(input, &number)) {
        return false;
    }
    *(int *)value = (int)number;
    return (int)number == number || error_set(input->error, "expected a whole number");
}

static void print_count(const struct option_spec *option, const void *value, FILE *out)
{
    /* An option with no default is 0 until it is set, which is below its bound. */
    if (option->initial || *(const int *)value >= option->min) {
        print_number(option, &(double){*(const int *)value}, out);
    }
}

static bool parse_workers(const struct value_input *input, void *value)
{
    *(int *)value = 0;
    return value_is_one_of(input->text, "auto") || parse_count(input, value) ||
           error_set(input->error, "%s, or auto", input->error->text);
}

static bool parse_ratio(const struct value_input *input, void *value)
{
    return units_parse_ratio(input->text, value, input->error) &&
           (check_bounds(input, *(double *)value) ||
            error_set(input->error, "%s; a percentage needs its %%", input->error->text));
}

static bool parse_size(const struct value_input *input, void *value)
{
    return units_parse_size(input->text, value, input->error) &&
           check_bounds(input, (double)*(int64_t *)value);
}

static bool parse_duration(const struct value_input *input, void *value)
{
    return units_parse_duration(input->text, value, input->error) &&
           check_bounds(input, (double)*(int64_t *)value);
}

static void print_amount(const struct option_spec *option, const void *value, FILE *out)
{
    int64_t amount = *(const int64_t *)value;
    if (amount == NEVER_US) {
        fputs("off", out);
    } else {
        print_number(option, &(double){(double)amount}, out);
    }
}

/* Tools that speak YAML 1.1 rewrite `off` as `false`. */
static bool parse_duration_or_off(const struct value_input *input, int64_t *duration_us)
{
    *duration_us = 0;
    return value_is_one_of(input->text, FALSE_WORDS) || parse_duration(input, duration_us);
}

static bool parse_timeout(const struct value_input *input, void *value)
{
    int64_t timeout_us = 0;
    bool valid = parse_duration_or_off(input, &timeout_us);
    *(int64_t *)value = timeout_us == 0 ? NEVER_US : timeout_us;
    return valid;
}

static bool is_auto(const struct value_input *input)
{
    return value_is_one_of(input->text, "auto");
}

static bool or_auto(const struct value_input *input, bool valid)
{
    return valid || error_set(input->error, "%s; auto also works", input->error->text);
}

static bool parse_auto_count(const struct value_input *input, void *value)
{
    *(int *)value = AUTO;
    return is_auto(input) || or_auto(input, parse_count(input, value));
}

static bool parse_auto_ratio(const struct value_input *input, void *value)
{
    *(double *)value = AUTO;
    return is_auto(input) || or_auto(input, parse_ratio(input, value));
}

static bool parse_auto_duration(const struct value_input *input, void *value)
{
    *(int64_t *)value = AUTO;
    return is_auto(input) || or_auto(input, parse_duration(input, value));
}

static bool parse_auto_timeout(const struct value_input *input, void *value)
{
    *(int64_t *)value = AUTO;
    return is_auto(input) || or_auto(input, parse_timeout(input, value));
}

static bool parse_hedge(const struct value_input *input, void *value)
{
    struct hedge_settings *hedge = value;
    *hedge = (struct hedge_settings){0};
    if (is_auto(input)) {
        hedge->after_us = AUTO;
        return true;
    }
    if (tolower((unsigned char)input->text[0]) != 'p') {
        return parse_duration_or_off(input, &hedge->after_us) ||
               error_set(input->error, "%s; auto, off, or a percentile such as p95, also works",
                         input->error->text);
    }
    double percent = 0;
    if (!units_parse_number(input->text + 1, &percent, input->error) || percent <= 0 ||
        percent >= 100) {
        return error_set(input->error, "a percentile lies between p0 and p100, like p95 or p99.9");
    }
    hedge->percentile = percent / 100;
    return true;
}

static void print_hedge(const struct option_spec *option, const void *value, FILE *out)
{
    const struct hedge_settings *hedge = value;
    if (hedge->percentile > 0) {
        fprintf(out, "p%g", hedge->percentile * 100);
    } else {
        print_amount(option, &(int64_t){hedge->after_us != 0 ? hedge->after_us : NEVER_US}, out);
    }
}

/* Every enum that an option fills has the size of an int. */
static bool parse_choice(const struct value_input *input, void *value)
{
    const char *const *choices = input->option->choices;
    struct suggestion nearest = {.typed = input->text};
    struct error *error = input->error;
    for (int i = 0; choices[i]; i++) {
        if (strcasecmp(input->text, choices[i]) == 0) {
            memcpy(value, &i, sizeof i);
            return true;
        }
        suggestion_offer(&nearest, choices[i]);
    }
    error_set(error, "expected %s", choices[0]);
    for (int i = 1; choices[i]; i++) {
        error_set(error, "%s%s%s", error->text, choices[i + 1] ? ", " : " or ", choices[i]);
    }
    return suggestion_append(&nearest, error);
}

/* Its first choice is off, which tools that speak YAML 1.1 rewrite as false. */
static bool parse_mode(const struct value_input *input, void *value)
{
    memset(value, 0, sizeof(int));
    return value_is_one_of(input->text, FALSE_WORDS) || parse_choice(input, value);
}

static void print_choice(const struct option_spec *option, const void *value, FILE *out)
{
    int index = 0;
    memcpy(&index, value, sizeof index);
    fputs(option->choices[index], out);
}

static bool parse_switch(const struct value_input *input, void *value)
{
    int index = 0;
    bool valid = parse_choice(input, &index);
    *(bool *)value = index == 1;
    return valid;
}

/* clang-format off */
const struct value_type type_boolean = {
    "true or false", parse_boolean, print_boolean,
    .json_type = "boolean", .pattern = TRUE_WORDS "|" FALSE_WORDS};
const struct value_type type_count = {
    "whole number", parse_count, print_count, format_number,
    .json_type = "integer", .pattern = NUMBER};
const struct value_type type_workers = {
    "auto or a whole number", parse_workers, NULL, format_number, sizeof(int),
    .json_type = "integer", .pattern = "auto|" NUMBER};
const struct value_type type_number = {
    "number", parse_number, print_number, format_number,
    .json_type = "number", .pattern = NUMBER};
const struct value_type type_ratio = {
    "ratio", parse_ratio, print_number, format_number,
    .json_type = "number", .pattern = NUMBER " *%?"};
const struct value_type type_size = {
    "size", parse_size, print_amount, format_size,
    .json_type = "integer", .pattern = NUMBER " *(b|kb|mb|gb|kib|mib|gib)?"};
const struct value_type type_duration = {
    "duration", parse_duration, print_amount, format_duration,
    .pattern = DURATION};
const struct value_type type_timeout = {
    "off or a duration", parse_timeout, print_amount, format_duration,
    .pattern = FALSE_WORDS "|" DURATION};
const struct value_type type_hedge = {
    "auto, off, a percentile such as p95, or a duration", parse_hedge, print_hedge, format_duration,
    .pattern = "auto|" FALSE_WORDS "|p" NUMBER "|" DURATION};
const struct value_type type_auto_count = {
    "auto or a whole number", parse_auto_count, print_count, format_number,
    .json_type = "integer", .pattern = "auto|" NUMBER};
const struct value_type type_auto_ratio = {
    "auto or a ratio", parse_auto_ratio, print_number, format_number,
    .json_type = "number", .pattern = "auto|" NUMBER " *%?"};
const struct value_type type_auto_duration = {
    "auto or a duration", parse_auto_duration, print_amount, format_duration,
    .pattern = "auto|" DURATION};
const struct value_type type_auto_timeout = {
    "auto, off or a duration", parse_auto_timeout, print_amount, format_duration,
    .pattern = "auto|" FALSE_WORDS "|" DURATION};
const struct value_type type_choice = {.parse = parse_choice, .print = print_choice};
const struct value_type type_mode = {.parse = parse_mode, .print = print_choice, .pattern = FALSE_WORDS};
const struct value_type type_switch = {.parse = parse_switch};
/* A choice that is stored nowhere: it stands for other keys. */
const struct value_type type_preset = {.parse = parse_choice};
/* clang-format on */
