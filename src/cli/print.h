/* What all commands share in printing their output and their errors. */
#pragma once

#include "base/error.h"

/* For text from a socket, which could otherwise drive the terminal. Returns its printed width. */
int print_escaped(const char *text);

/* False, with errno's text, unless the last write was `written` and none before it failed. */
bool print_check(bool written, struct error *error);

/* Flushes stdout and returns `status`, or EXIT_RUNTIME for a success whose output was lost. */
int print_finish(int status);

/* Prints the error on stderr, and returns `status`. */
int print_failure(int status, const struct error *error);

/* Prints a mistake in the command line on stderr, and returns EXIT_USAGE. */
int print_misuse(const struct error *error);
