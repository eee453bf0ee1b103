/* Many small allocations that are all freed together. */
#pragma once

#include "base/str.h"

/* All zeros is an empty arena. */
struct arena {
    struct arena_block *newest;
    size_t size; /* bytes handed out */
};

void arena_fini(struct arena *arena);

/* Zeroed and aligned for any type. NULL when memory is short. */
void *arena_alloc(struct arena *arena, size_t count, size_t size);

/* A terminated copy. NULL when memory is short. */
char *arena_copy(struct arena *arena, struct str text);
