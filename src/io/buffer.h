/* Bytes on their way in or out. An empty buffer is a NULL pointer, so an idle one costs nothing. */
#pragma once

#include "base/str.h"

enum {
    BUFFER_SIZE = 32 * 1024
};

struct buffer {
    size_t start, end, capacity;
    char data[];
};

static inline struct str buffer_bytes(const struct buffer *buffer)
{
    return buffer ? (struct str){buffer->data + buffer->start, buffer->end - buffer->start}
                  : STR("");
}

static inline char *buffer_tail(struct buffer *buffer)
{
    return buffer->data + buffer->end;
}

static inline size_t buffer_room(const struct buffer *buffer)
{
    return buffer->capacity - buffer->end;
}

/* Makes room for at least that many more bytes. False, with nothing lost, when memory is short. */
bool buffer_reserve(struct buffer **buffer, size_t room);

/* False, with nothing added, when memory is short. */
bool buffer_append(struct buffer **buffer, struct str data);

/* Drops bytes from the front, and releases a buffer that this leaves empty. */
void buffer_consume(struct buffer **buffer, size_t count);
void buffer_release(struct buffer **buffer);

/* Frees the calling thread's spare buffers. */
void buffer_free_spares(void);
