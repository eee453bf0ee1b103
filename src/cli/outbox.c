/* `retryd outbox`: lists and changes the deliveries of a running daemon. */
#include "cli/commands.h"

#include "base/str.h"
#include "cli/print.h"
#include "config/suggest.h"

#include <stdio.h>

#define VERB_NAMES "list, show, retry, drop, endpoints or enable"

enum {
    LABEL_WIDTH = 16
};

/* Rows are printed as they come, so widths are fixed, and the column of any width is the last. */
struct column {
    const char *title, *key;
    int width;
};

struct verb {
    const char *name;
    const char *operand;          /* what to call it when it is missing; NULL when there is none */
    void (*print)(json_t *item);  /* for a verb whose answer is one item */
    const struct column *columns; /* for the others; up to one with no title */
    const char *when_empty;
};

struct printer {
    const struct verb *verb;
    bool json;
    size_t count;
};

static int print_value(const json_t *value)
{
    if (json_is_integer(value)) {
        return printf("%" JSON_INTEGER_FORMAT, json_integer_value(value));
    }
    return print_escaped(json_is_string(value) ? json_string_value(value) : "-");
}

static void pad(int used, int width)
{
    printf("%*s", used < width ? width - used : 1, "");
}

/* With no item, it prints the titles. */
static void print_row(const struct column *column, const json_t *item)
{
    for (; column->title; column++) {
        int used =
            item ? print_value(json_object_get(item, column->key)) : print_escaped(column->title);
        if (column[1].title) {
            pad(used, column->width);
        }
    }
    putchar('\n');
}

static void print_headers(const json_t *headers)
{
    for (size_t i = 0; i < json_array_size(headers); i++) {
        const json_t *header = json_array_get(headers, i);
        const char *value = json_string_value(json_object_get(header, "value"));
        pad(print_escaped(i == 0 ? "headers" : ""), LABEL_WIDTH);
        print_value(json_object_get(header, "name"));
        fputs(": ", stdout);
        print_escaped(value ? value : "(hidden)");
        putchar('\n');
    }
}

static void print_delivery(json_t *item)
{
    for (void *at = json_object_iter(item); at; at = json_object_iter_next(item, at)) {
        const json_t *value = json_object_iter_value(at);
        if (json_is_array(value)) {
            print_headers(value);
        } else {
            pad(print_escaped(json_object_iter_key(at)), LABEL_WIDTH);
            print_value(value);
            putchar('\n');
        }
    }
}

static void print_change(json_t *item)
{
    const json_t *id = json_object_get(item, "id");
    print_value(id ? id : json_object_get(item, "url"));
    fputs(" is ", stdout);
    print_value(json_object_get(item, "state"));
    puts(".");
}

/* Says so when the try will not be made at once. */
static void print_retry(json_t *item)
{
    const char *endpoint = json_string_value(json_object_get(item, "endpoint_state"));
    print_change(item);
    if (endpoint && strcmp(endpoint, "up") != 0) {
        fputs("It waits for its endpoint, which is ", stdout);
        print_escaped(endpoint);
        puts("; see `retryd outbox endpoints`.");
    } else if (json_is_null(json_object_get(item, "next_try"))) {
        puts("It waits for its turn in its Retryd-Order.");
    }
}

static const struct column delivery_columns[] = {
    {"ID", "id", 34},
    {"STATE", "state", 11},
    {"TRIES", "tries", 7},
    {"STATUS", "last_status", 8},
    {"NEXT TRY", "next_try", 22},
    {"METHOD", "method", 8},
    {"URL", "url", 0},
    {0},
};

static const struct column endpoint_columns[] = {
    {"STATE", "state", 10},       {"PENDING", "pending", 9}, {"OLDEST", "oldest", 22},
    {"NEXT TRY", "next_try", 22}, {"URL", "url", 0},         {0},
};

static const struct verb verbs[] = {
    {"list", .columns = delivery_columns, .when_empty = "No deliveries."},
    {"endpoints", .columns = endpoint_columns, .when_empty = "No endpoints."},
    {"show", "a delivery's id", .print = print_delivery},
    {"retry", "a delivery's id", .print = print_retry},
    {"drop", "a delivery's id", .print = print_change},
    {"enable", "an endpoint's URL", .print = print_change},
};

static bool print_json(const struct printer *printer, const json_t *item)
{
    if (printer->verb->columns) {
        fputs(printer->count == 0 ? "[\n  " : ",\n  ", stdout);
        return json_dumpf(item, stdout, JSON_ENSURE_ASCII) == 0;
    }
    return json_dumpf(item, stdout, JSON_ENSURE_ASCII | JSON_INDENT(2)) == 0 && puts("") >= 0;
}

static bool print_item(json_t *item, void *context, struct error *error)
{
    struct printer *printer = context;
    const struct verb *verb = printer->verb;
    bool written = true;
    if (printer->json) {
        written = print_json(printer, item);
    } else if (verb->columns) {
        if (printer->count == 0) {
            print_row(verb->columns, NULL);
        }
        print_row(verb->columns, item);
    } else {
        verb->print(item);
    }
    printer->count++;
    return print_check(written, error);
}

/* Only a whole answer gets here, so a list that was cut short is never valid JSON. */
static void print_end(const struct printer *printer)
{
    if (printer->verb->columns && printer->json) {
        puts(printer->count > 0 ? "\n]" : "[]");
    } else if (printer->verb->columns && printer->count == 0) {
        puts(printer->verb->when_empty);
    }
}

static const struct verb *find_verb(const char *name, struct error *error)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < COUNT_OF(verbs); i++) {
        if (strcmp(name, verbs[i].name) == 0) {
            return &verbs[i];
        }
        suggestion_offer(&suggestion, verbs[i].name);
    }
    error_set(error, "outbox takes " VERB_NAMES ", not '%s'", name);
    suggestion_append(&suggestion, error);
    return NULL;
}

static bool check_operands(const struct verb *verb, int argc, char **argv, struct error *error)
{
    int wanted = verb->operand ? 2 : 1;
    if (argc > wanted) {
        return error_set(error, "unexpected argument '%s'", argv[wanted]);
    }
    return argc == wanted || error_set(error, "outbox %s needs %s", verb->name, verb->operand);
}

static bool check_state(const struct verb *verb, const char *state, struct error *error)
{
    if (verb->columns != delivery_columns) {
        return error_set(error, "--state is an option of `retryd outbox list`");
    }
    return strcmp(state, "pending") == 0 || strcmp(state, "delivered") == 0 ||
           strcmp(state, "failed") == 0 ||
           error_set(error, "--state takes pending, delivered or failed, not '%s'", state);
}

int command_outbox(const struct remote *remote, const char *state, int argc, char **argv)
{
    struct error error;
    const struct verb *verb = find_verb(argv[0], &error);
    if (!verb || !check_operands(verb, argc, argv, &error) ||
        (state && !check_state(verb, state, &error))) {
        return print_misuse(&error);
    }
    struct printer printer = {.verb = verb, .json = remote->json};
    json_t *request = json_pack("{ss ss ss*}", "command", "outbox", "verb", verb->name, "operand",
                                verb->operand ? argv[1] : state);
    int status = remote_ask(remote, request, print_item, &printer);
    if (status == EXIT_OK) {
        print_end(&printer);
    }
    return status;
}
