/* The classes of byte in HTTP/1's grammar. */
#pragma once

#include "base/str.h"

enum h1_class {
    H1_TEXT = 1,   /* a field value, reason phrase or chunk extension: all but controls, plus tab */
    H1_TARGET = 2, /* the same, less space and tab */
    H1_TOKEN = 4,
    H1_HOST = 8, /* RFC 3986's host and port */
    H1_BLANK = 16,
};

extern const uint8_t h1_classes[256];

static inline bool h1_is(char byte, enum h1_class class)
{
    return (h1_classes[(unsigned char)byte] & class) != 0;
}

/* Takes the longest run of `class` from the front of `rest`. */
static inline struct str h1_take(struct str *rest, enum h1_class class)
{
    struct str run = {rest->ptr, 0};
    while (run.len < rest->len && h1_is(run.ptr[run.len], class)) {
        run.len++;
    }
    *rest = str_skip(*rest, run.len);
    return run;
}

static inline bool h1_is_all(struct str text, enum h1_class class)
{
    h1_take(&text, class);
    return text.len == 0;
}
