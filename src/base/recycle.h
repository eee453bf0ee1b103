/*
 * malloc and free for the small objects that each request makes and drops.
 *
 * glibc keeps seven freed blocks of a size at hand, and none over a kilobyte, while a busy worker
 * frees them by the dozen. This keeps more, for each thread. The blocks are malloc's own, so the
 * two pairs of calls can be mixed.
 */
#pragma once

#include <stddef.h>

void *recycle_alloc(size_t size);

/* Takes NULL. */
void recycle_free(void *block);

/* Only a thread that has called the first keeps blocks, and it calls the second before it ends. */
void recycle_start(void);
void recycle_stop(void);
