/* A borrowed run of bytes, not terminated. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define STR(literal) ((struct str){"" literal, sizeof(literal) - 1})
/* The same, for a static initializer. */
#define STR_INIT(literal)               \
    {                                   \
        "" literal, sizeof(literal) - 1 \
    }
/* The two arguments of a "%.*s". */
#define STR_ARGS(text) (int)(text).len, (text).ptr

struct str {
    const char *ptr;
    size_t len;
};

static inline struct str str_from(const char *text)
{
    return (struct str){text, strlen(text)};
}

static inline struct str str_skip(struct str text, size_t count)
{
    return (struct str){text.ptr + count, text.len - count};
}

static inline bool str_equal(struct str a, struct str b)
{
    return a.len == b.len && (a.len == 0 || memcmp(a.ptr, b.ptr, a.len) == 0);
}

static inline bool str_starts_with(struct str text, struct str prefix)
{
    return text.len >= prefix.len && str_equal((struct str){text.ptr, prefix.len}, prefix);
}

static inline bool str_ends_with(struct str text, struct str suffix)
{
    return text.len >= suffix.len && str_equal(str_skip(text, text.len - suffix.len), suffix);
}

/* Skips `prefix`, if `text` starts with it. */
static inline bool str_take(struct str *text, struct str prefix)
{
    bool found = str_starts_with(*text, prefix);
    *text = found ? str_skip(*text, prefix.len) : *text;
    return found;
}

/* Copies `text` to `out` and returns the end of the copy. */
static inline char *str_put(char *out, struct str text)
{
    return text.len == 0 ? out : (char *)memcpy(out, text.ptr, text.len) + text.len;
}

/* Copies `text` to `*space`, moves that past it, and returns the copy. */
static inline struct str str_place(char **space, struct str text)
{
    struct str copy = {*space, text.len};
    *space = str_put(*space, text);
    return copy;
}

bool str_equal_nocase(struct str a, struct str b);

static inline bool str_starts_with_nocase(struct str text, struct str prefix)
{
    return text.len >= prefix.len && str_equal_nocase((struct str){text.ptr, prefix.len}, prefix);
}

/* Skips `prefix`, in any case, if `text` starts with it. */
static inline bool str_take_nocase(struct str *text, struct str prefix)
{
    bool found = str_starts_with_nocase(*text, prefix);
    *text = found ? str_skip(*text, prefix.len) : *text;
    return found;
}

/* Without spaces and tabs at either end. */
static inline struct str str_trim(struct str text)
{
    while (text.len > 0 && (text.ptr[0] == ' ' || text.ptr[0] == '\t')) {
        text = str_skip(text, 1);
    }
    while (text.len > 0 && (text.ptr[text.len - 1] == ' ' || text.ptr[text.len - 1] == '\t')) {
        text.len--;
    }
    return text;
}

/* Returns what precedes the first `separator`, or all of `rest`, and leaves what follows it. */
static inline struct str str_cut(struct str *rest, char separator)
{
    struct str first = *rest;
    if (first.len == 0) {
        return first;
    }
    const char *found = memchr(first.ptr, separator, first.len);
    if (found) {
        first.len = (size_t)(found - first.ptr);
    }
    *rest = str_skip(*rest, first.len + (found != NULL));
    return first;
}

/* Decimal digits only, up to INT64_MAX. */
bool str_to_count(struct str text, int64_t *count);

enum {
    STR_COUNT_SIZE = 20
};

/* Spells a number at the end of `space`; several times cheaper than snprintf on the data path. */
struct str str_from_count(uint64_t count, char space[STR_COUNT_SIZE]);
