/* Heads from text, for tests of what is done with them. */
#pragma once

#include "../suite.h"

#include "h1/parse.h"

#define ASSERT_STR(actual, expected)                                                      \
    ck_assert_msg(str_equal(actual, str_from(expected)), "got \"%.*s\", expected \"%s\"", \
                  STR_ARGS(actual), expected)

/*
 * Parses the formatted lines, to which it adds the empty one, as a response if they start with
 * "HTTP/" and otherwise as a request. The head lives for the next three calls.
 */
const struct head *head_from(const char *format, ...) __attribute__((format(printf, 1, 2)));
