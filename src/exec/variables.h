/* The command's environment: a copy of retryd's, to which variables are added. */
#pragma once

#include "base/arena.h"

struct variables {
    char **items; /* NAME=VALUE, up to a NULL */
    size_t count;
    bool failed; /* memory was short at some call */
    struct arena arena;
};

void variables_init(struct variables *variables);
void variables_fini(struct variables *variables);

/* NULL when it is unset or empty. */
const char *variables_get(const struct variables *variables, const char *name);

void variables_set(struct variables *variables, const char *name, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Adds to the variable's value, after `separator` if it has one. */
void variables_append(struct variables *variables, const char *name, const char *separator,
                      const char *format, ...) __attribute__((format(printf, 4, 5)));
