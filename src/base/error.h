/* One line that tells a person what went wrong. */
#pragma once

#include <stdbool.h>

enum exit_status {
    EXIT_OK = 0,
    EXIT_RUNTIME = 1,
    EXIT_USAGE = 2,
};

struct error {
    char text[1024];
};

/* Always false, so that a failing function can return it. */
bool error_set(struct error *error, const char *format, ...) __attribute__((format(printf, 2, 3)));
