/* Buffers, and a few spares for each thread so that the next one is still in the cache. */
#include "io/buffer.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_SPARES = 64
};

static _Thread_local struct buffer *spares[MAX_SPARES];
static _Thread_local size_t spare_count;

static inline struct buffer *buffer_new(size_t capacity)
{
    bool reuse = capacity == BUFFER_SIZE && spare_count > 0;
    struct buffer *buffer = reuse ? spares[--spare_count] : malloc(sizeof *buffer + capacity);
    if (buffer) {
        *buffer = (struct buffer){.capacity = capacity};
    }
    return buffer;
}

/* Kept apart, so that buffer_reserve is small enough to be inlined everywhere. */
__attribute__((noinline)) static bool make_room(struct buffer **buffer, size_t room)
{
    struct buffer *old = *buffer;
    struct str bytes = buffer_bytes(old);
    size_t needed = bytes.len + room;
    struct buffer *next = old;
    if (needed > old->capacity) {
        next = buffer_new(MAX(needed, MAX(BUFFER_SIZE, 2 * bytes.len)));
    }
    if (!next) {
        return false;
    }
    memmove(next->data, bytes.ptr, bytes.len);
    next->start = 0;
    next->end = bytes.len;
    if (next != old) {
        buffer_release(buffer);
        *buffer = next;
    }
    return true;
}

inline bool buffer_reserve(struct buffer **buffer, size_t room)
{
    if (*buffer) {
        return buffer_room(*buffer) >= room || make_room(buffer, room);
    }
    *buffer = buffer_new(MAX(room, BUFFER_SIZE));
    return *buffer != NULL;
}

bool buffer_append(struct buffer **buffer, struct str data)
{
    if (data.len == 0) {
        return true;
    }
    if (!buffer_reserve(buffer, data.len)) {
        return false;
    }
    str_put(buffer_tail(*buffer), data);
    (*buffer)->end += data.len;
    return true;
}

void buffer_consume(struct buffer **buffer, size_t count)
{
    if (*buffer) {
        (*buffer)->start += count;
        if ((*buffer)->start == (*buffer)->end) {
            buffer_release(buffer);
        }
    }
}

void buffer_release(struct buffer **buffer)
{
    if (*buffer && (*buffer)->capacity == BUFFER_SIZE && spare_count < MAX_SPARES) {
        spares[spare_count++] = *buffer;
    } else {
        free(*buffer);
    }
    *buffer = NULL;
}

void buffer_free_spares(void)
{
    while (spare_count > 0) {
        free(spares[--spare_count]);
    }
}
