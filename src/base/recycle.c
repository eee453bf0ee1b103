/* A list of free blocks for each size. */
#include "base/recycle.h"

#include <malloc.h>
#include <stdlib.h>

enum {
    /* A block in bin n has room for n * STEP + SLACK bytes. These are glibc's own sizes. */
    STEP = 16,
    SLACK = 8,
    BINS = 80,
#ifdef __SANITIZE_ADDRESS__
    KEPT_IN_BIN = 0, /* so that a use after free shows */
#else
    KEPT_IN_BIN = 128,
#endif
};

struct block {
    struct block *next;
};

static _Thread_local struct {
    struct block *first;
    int room;
} bins[BINS];

void *recycle_alloc(size_t size)
{
    size_t bin = size / STEP + (size % STEP > SLACK);
    struct block *block = bin < BINS ? bins[bin].first : NULL;
    if (!block) {
        return malloc(size);
    }
    bins[bin].first = block->next;
    bins[bin].room++;
    return block;
}

void recycle_free(void *block)
{
    /* The size of NULL is 0, so the subtraction wraps, and NULL goes to free() as well. */
    size_t bin = (malloc_usable_size(block) - SLACK) / STEP;
    if (bin >= BINS || bins[bin].room == 0) {
        free(block);
        return;
    }
    ((struct block *)block)->next = bins[bin].first;
    bins[bin].first = block;
    bins[bin].room--;
}

void recycle_start(void)
{
    for (size_t bin = 0; bin < BINS; bin++) {
        bins[bin].room = KEPT_IN_BIN;
    }
}

void recycle_stop(void)
{
    for (size_t bin = 0; bin < BINS; bin++) {
        while (bins[bin].first) {
            free(recycle_alloc(bin * STEP + SLACK));
        }
        bins[bin].room = 0;
    }
}
