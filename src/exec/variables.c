/* Keeps the command's environment apart from retryd's, which threads read and libraries edit. */
#include "exec/variables.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static size_t index_of(const struct variables *variables, struct str name)
{
    size_t index = 0;
    for (; index < variables->count; index++) {
        struct str item = str_from(variables->items[index]);
        if (str_equal(str_cut(&item, '='), name)) {
            break;
        }
    }
    return index;
}

static void put(struct variables *variables, size_t index, char *item)
{
    char **items = item ? reallocarray(variables->items, variables->count + 2, sizeof item) : NULL;
    if (!items) {
        variables->failed = true;
        return;
    }
    variables->items = items;
    variables->count += index == variables->count;
    items[index] = item;
    items[variables->count] = NULL;
}

void variables_init(struct variables *variables)
{
    *variables = (struct variables){0};
    for (char **item = environ; *item; item++) {
        put(variables, variables->count, *item);
    }
}

void variables_fini(struct variables *variables)
{
    free(variables->items);
    arena_fini(&variables->arena);
}

const char *variables_get(const struct variables *variables, const char *name)
{
    size_t index = index_of(variables, str_from(name));
    const char *equals = index < variables->count ? strchr(variables->items[index], '=') : NULL;
    return equals && equals[1] != '\0' ? equals + 1 : NULL;
}

/* Without a `separator`, the old value goes. */
__attribute__((format(printf, 4, 0))) static void change(struct variables *variables,
                                                         const char *name, const char *separator,
                                                         const char *format, va_list arguments)
{
    const char *old = separator ? variables_get(variables, name) : NULL;
    char *value = NULL;
    char *item = NULL;
    if (vasprintf(&value, format, arguments) < 0) {
        variables->failed = true;
        return;
    }
    if (asprintf(&item, "%s=%s%s%s", name, old ? old : "", old ? separator : "", value) < 0) {
        variables->failed = true;
    } else {
        put(variables, index_of(variables, str_from(name)),
            arena_copy(&variables->arena, str_from(item)));
        free(item);
    }
    free(value);
}

void variables_set(struct variables *variables, const char *name, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    change(variables, name, NULL, format, arguments);
    va_end(arguments);
}

void variables_append(struct variables *variables, const char *name, const char *separator,
                      const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    change(variables, name, separator, format, arguments);
    va_end(arguments);
}
