/* A stack of free objects for each size, linked through their first words. */
#include "base/spares.h"

#include <stdlib.h>

enum {
    SIZE_STEP = sizeof(void *),
    SIZE_COUNT = 256,
#ifdef __SANITIZE_ADDRESS__
    MAX_SPARES = 0, /* it sees a use after a free only if there is a free */
#else
    MAX_SPARES = 64,
#endif
};

struct spare {
    struct spare *next;
};

static _Thread_local struct stack {
    struct spare *top;
    int count;
} stacks[SIZE_COUNT];

static size_t steps_in(size_t size)
{
    return (size + SIZE_STEP - 1) / SIZE_STEP;
}

void *spare_take(size_t size)
{
    size_t steps = steps_in(size);
    struct spare *spare = steps < SIZE_COUNT ? stacks[steps].top : NULL;
    if (!spare) {
        return malloc(steps * SIZE_STEP);
    }
    stacks[steps] = (struct stack){spare->next, stacks[steps].count - 1};
    return spare;
}

void spare_give(void *object, size_t size)
{
    size_t steps = steps_in(size);
    if (steps >= SIZE_COUNT || stacks[steps].count >= MAX_SPARES) {
        free(object);
        return;
    }
    struct spare *spare = object;
    spare->next = stacks[steps].top;
    stacks[steps] = (struct stack){spare, stacks[steps].count + 1};
}

void spares_free(void)
{
    for (size_t steps = 1; steps < SIZE_COUNT; steps++) {
        while (stacks[steps].top) {
            free(spare_take(steps * SIZE_STEP));
        }
    }
}
