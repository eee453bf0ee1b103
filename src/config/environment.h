/* ${NAME} in a value. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

/*
 * Copies `text` with each ${NAME} replaced, $${ as a literal ${, and no white space at either end.
 * What a variable holds is not expanded again. NULL on failure.
 */
const char *environment_expand(const char *text, struct arena *arena, struct error *error);

/* The first ${NAME} in `text` whose variable is set but empty, or no text. */
struct str environment_find_empty(const char *text);
