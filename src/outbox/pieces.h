/* A stored body as a stream to read. It holds one piece at a time, however long the body is. */
#pragma once

#include "outbox/id.h"
#include "store/store.h"
#include "stream/stream.h"

struct pieces {
    struct stream stream;
    struct store *store;
    struct task *owner;
    struct delivery_id id;
    int64_t size, offset;
    char *piece;         /* the one that `offset` is in, or NULL */
    struct fetch *fetch; /* of that piece, or NULL */
};

/* Takes over `first_piece`. */
void pieces_init(struct pieces *pieces, struct store *store, struct delivery_id id, int64_t size,
                 char *first_piece, struct task *owner);
void pieces_fini(struct pieces *pieces);
