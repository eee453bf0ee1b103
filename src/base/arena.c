/* Cuts allocations from a chain of blocks. */
#include "base/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <sys/param.h>

enum {
    BLOCK_SIZE = 16 * 1024
};

struct arena_block {
    struct arena_block *older;
    size_t used, size;
    alignas(max_align_t) char data[];
};

void arena_fini(struct arena *arena)
{
    while (arena->newest) {
        struct arena_block *block = arena->newest;
        arena->newest = block->older;
        free(block);
    }
    arena->size = 0;
}

void *arena_alloc(struct arena *arena, size_t count, size_t size)
{
    if (size > 0 && count > SIZE_MAX / 2 / size) {
        return NULL;
    }
    size_t needed = roundup(count * size, alignof(max_align_t));
    struct arena_block *block = arena->newest;
    if (!block || block->size - block->used < needed) {
        size_t block_size = MAX(needed, BLOCK_SIZE);
        block = calloc(1, sizeof *block + block_size);
        if (!block) {
            return NULL;
        }
        block->older = arena->newest;
        block->size = block_size;
        arena->newest = block;
    }
    arena->size += needed;
    block->used += needed;
    return block->data + block->used - needed;
}

char *arena_copy(struct arena *arena, struct str text)
{
    char *copy = arena_alloc(arena, text.len + 1, 1);
    if (copy && text.len > 0) {
        memcpy(copy, text.ptr, text.len);
    }
    return copy;
}
