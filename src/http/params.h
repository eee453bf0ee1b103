/* Lists of `name=value` in a field's value, where a quoted string may hold the separator. */
#pragma once

#include "base/str.h"

/* As str_cut, but a separator between double quotes does not count. */
struct str params_cut(struct str *rest, char separator);

/* Without the double quotes around it, if it has them. */
struct str params_unquote(struct str value);

/* The first value of `name`, in any case, without its quotes. Empty when there is none. */
struct str params_find(struct str list, char separator, struct str name);
