/* A request as the store has it, and how it becomes one to send. For the store's thread. */
#pragma once

#include "outbox/id.h"
#include "outbox/router.h"
#include "store/db.h"

enum {
    PIECE_SIZE = 64 * 1024
};

/* The bits of requests.flags. */
enum {
    STORED_PREFIXED = 1,
    STORED_BARE = 2,
    STORED_PINNED = 4,
    STORED_HTTP2 = 8,
    STORED_NO_BODY = 16,
};

/* The present config. */
struct routes {
    const struct outbox_router *router;
    void *snapshot;
};

/* All zeros is an empty one. */
struct stored {
    struct delivery_id id;
    struct request request; /* its head, path, authority and flags */
    struct destination destination;
    struct head *head;
    char id_text[DELIVERY_ID_SIZE];
    char timestamp[STR_COUNT_SIZE];
    char *signatures;
    char *first_piece;
};

int stored_flags(const struct request *request);

/* The size of the head's fields as they are stored, and the same fields written out. */
size_t stored_fields_size(const struct head *head);
struct str stored_put_fields(char *space, const struct head *head);

/* Takes the first field off the front of such a text, which is not empty. */
struct field stored_take_field(struct str *lines);

/* Reads the head and finds its destination. ROUTING_BUSY also when the job has failed. */
enum routing stored_open(struct stored *stored, struct db *db, const struct routes *routes,
                         int64_t seq);

/* After ROUTING_FOUND: adds the key and the signatures, and reads the body's first piece. */
bool stored_prepare(struct stored *stored, struct db *db);

/* The piece of a body that starts there, until the job's next call here; empty if there is none. */
struct str stored_piece(struct db *db, struct delivery_id id, int64_t start);

/* On any thread. Leaves it empty but for its id. */
void stored_fini(struct stored *stored);

static inline const struct outbox_settings *stored_settings(const struct stored *stored)
{
    return &stored->destination.route->policy.outbox;
}
