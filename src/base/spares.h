/*
 * Memory for the objects that every request makes and frees. malloc's own cache holds only seven of
 * a size, and none over a kilobyte, so each thread keeps some more here.
 */
#pragma once

#include <stddef.h>

/* As malloc. */
void *spare_take(size_t size);

/* As free, for what spare_take gave for that same `size`. It does not take NULL. */
void spare_give(void *object, size_t size);

/* Frees those of the calling thread. */
void spares_free(void);
