/* The classes of byte in HTTP/1's grammar. */
#include "h1/syntax.h"

#define IS_ALPHANUMERIC(c) (((c) >= '0' && (c) <= '9') || (((c) | 32) >= 'a' && ((c) | 32) <= 'z'))
#define IS_SHARED_MARK(c)                                                                   \
    ((c) == '!' || ((c) >= '$' && (c) <= '\'') || (c) == '*' || (c) == '+' || (c) == '-' || \
     (c) == '.' || (c) == '_' || (c) == '~')
#define IS_TOKEN_MARK(c) ((c) == '#' || (c) == '^' || (c) == '`' || (c) == '|')
#define IS_HOST_MARK(c)                                                                  \
    ((c) == '(' || (c) == ')' || (c) == ',' || (c) == ':' || (c) == ';' || (c) == '=' || \
     (c) == '[' || (c) == ']')

#define CLASS(c)                                                          \
    (((c) > ' ' && (c) != 0x7f ? H1_TEXT | H1_TARGET : 0) |               \
     ((c) == ' ' || (c) == '\t' ? H1_TEXT | H1_BLANK : 0) |               \
     (IS_ALPHANUMERIC(c) || IS_SHARED_MARK(c) ? H1_TOKEN | H1_HOST : 0) | \
     (IS_TOKEN_MARK(c) ? H1_TOKEN : 0) | (IS_HOST_MARK(c) ? H1_HOST : 0))
#define CLASS_4(c) CLASS(c), CLASS((c) + 1), CLASS((c) + 2), CLASS((c) + 3)
#define CLASS_16(c) CLASS_4(c), CLASS_4((c) + 4), CLASS_4((c) + 8), CLASS_4((c) + 12)
#define CLASS_64(c) CLASS_16(c), CLASS_16((c) + 16), CLASS_16((c) + 32), CLASS_16((c) + 48)

const uint8_t h1_classes[256] = {CLASS_64(0), CLASS_64(64), CLASS_64(128), CLASS_64(192)};
