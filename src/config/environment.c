/* Substitutes environment variables. */
#include "config/environment.h"

#include <ctype.h>
#include <stdlib.h>

enum {
    MAX_VALUE_LENGTH = 8192,
    NAME_SIZE = 256,
};

/* Advances over "${NAME}". */
static bool take_variable(const char **text, struct str *value, struct error *error)
{
    const char *start = *text + strlen("${");
    char name[NAME_SIZE] = "";
    size_t length = 0;
    while (length < NAME_SIZE - 1 &&
           (isalnum((unsigned char)start[length]) || start[length] == '_')) {
        name[length] = start[length];
        length++;
    }
    if (length == 0 || start[length] != '}') {
        return error_set(error, "expected ${NAME}, a name of letters, digits and _ with no "
                                "default; write $${ for a literal ${");
    }
    const char *found = getenv(name);
    if (!found) {
        return error_set(error, "the environment variable %s is not set", name);
    }
    *value = str_from(found);
    *text = start + length + 1;
    return true;
}

static bool take_piece(const char **text, struct str *piece, struct error *error)
{
    if (strncmp(*text, "$${", strlen("$${")) == 0) {
        *piece = STR("${");
        *text += strlen("$${");
        return true;
    }
    if (strncmp(*text, "${", strlen("${")) == 0) {
        return take_variable(text, piece, error);
    }
    *piece = (struct str){*text, 1 + strcspn(*text + 1, "$")};
    *text += piece->len;
    return true;
}

const char *environment_expand(const char *text, struct arena *arena, struct error *error)
{
    char expanded[MAX_VALUE_LENGTH];
    size_t length = 0;
    while (*text != '\0') {
        struct str piece = STR("");
        if (!take_piece(&text, &piece, error)) {
            return NULL;
        }
        if (piece.len > sizeof expanded - length) {
            error_set(error, "the value is too long: the limit is %d bytes", MAX_VALUE_LENGTH);
            return NULL;
        }
        memcpy(expanded + length, piece.ptr, piece.len);
        length += piece.len;
    }
    /* Secrets and block scalars often end in a newline. */
    while (length > 0 && isspace((unsigned char)expanded[length - 1])) {
        length--;
    }
    const char *copy = arena_copy(arena, str_trim((struct str){expanded, length}));
    if (!copy) {
        error_set(error, "out of memory");
    }
    return copy;
}

struct str environment_find_empty(const char *text)
{
    struct error ignored;
    struct str piece = STR("");
    for (const char *start = text; *text != '\0' && take_piece(&text, &piece, &ignored);
         start = text) {
        if (piece.len == 0) {
            return (struct str){start, (size_t)(text - start)};
        }
    }
    return STR("");
}
