/* Splits lists of parameters in place. Escapes in a quoted string are skipped, but not undone. */
#include "http/params.h"

struct str params_cut(struct str *rest, char separator)
{
    struct str all = *rest;
    bool quoted = false;
    for (size_t i = 0; i < all.len; i++) {
        if (all.ptr[i] == '"') {
            quoted = !quoted;
        } else if (quoted) {
            i += all.ptr[i] == '\\';
        } else if (all.ptr[i] == separator) {
            *rest = str_skip(all, i + 1);
            return (struct str){all.ptr, i};
        }
    }
    rest->len = 0;
    return all;
}

struct str params_unquote(struct str value)
{
    bool quoted = value.len >= 2 && value.ptr[0] == '"' && value.ptr[value.len - 1] == '"';
    return quoted ? (struct str){value.ptr + 1, value.len - 2} : value;
}

struct str params_find(struct str list, char separator, struct str name)
{
    while (list.len > 0) {
        struct str param = params_cut(&list, separator);
        if (str_equal_nocase(str_trim(str_cut(&param, '=')), name)) {
            return params_unquote(str_trim(param));
        }
    }
    return (struct str){0};
}
