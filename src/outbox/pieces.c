/* Asks the store for each piece of a body once the one before has been sent. */
#include "outbox/pieces.h"

#include "outbox/stored.h"

#include <stdlib.h>
#include <sys/param.h>

struct fetch {
    struct store_job job;
    struct delivery_id id;
    int64_t start;
    size_t size;
    char *piece; /* NULL if the delivery has been dropped, or memory is short */
};

static void run_fetch(struct store_job *job, struct db *db)
{
    struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);
    struct str piece = stored_piece(db, fetch->id, fetch->start);
    free(fetch->piece);
    fetch->piece = piece.len == fetch->size ? malloc(fetch->size) : NULL;
    if (fetch->piece) {
        str_put(fetch->piece, piece);
    }
}

static void free_fetch(struct store_job *job)
{
    struct fetch *fetch = CONTAINER_OF(job, struct fetch, job);
    free(fetch->piece);
    free(fetch);
}

static size_t left_in_piece(const struct pieces *pieces)
{
    return (size_t)MIN(pieces->size - pieces->offset, PIECE_SIZE - pieces->offset % PIECE_SIZE);
}

static enum stream_status start_fetch(struct pieces *pieces)
{
    pieces->fetch = malloc(sizeof *pieces->fetch);
    if (!pieces->fetch) {
        return STREAM_FAILED;
    }
    *pieces->fetch = (struct fetch){
        .job = {.run = run_fetch, .free = free_fetch},
        .id = pieces->id,
        .start = pieces->offset,
        .size = left_in_piece(pieces),
    };
    store_submit(pieces->store, &pieces->fetch->job, pieces->owner);
    return STREAM_AGAIN;
}

static enum stream_status await_piece(struct pieces *pieces)
{
    struct fetch *fetch = pieces->fetch;
    if (!fetch) {
        return start_fetch(pieces);
    }
    enum store_status status = store_status(&fetch->job);
    if (status != STORE_DONE || !fetch->piece) {
        return status == STORE_PENDING ? STREAM_AGAIN : STREAM_FAILED;
    }
    pieces->piece = fetch->piece;
    pieces->fetch = NULL;
    fetch->piece = NULL;
    store_release(&fetch->job);
    return STREAM_OK;
}

static enum stream_status peek(struct stream *stream, struct str *data)
{
    struct pieces *pieces = CONTAINER_OF(stream, struct pieces, stream);
    if (pieces->offset >= pieces->size) {
        return STREAM_END;
    }
    enum stream_status status = pieces->piece ? STREAM_OK : await_piece(pieces);
    if (status == STREAM_OK) {
        *data = (struct str){pieces->piece + pieces->offset % PIECE_SIZE, left_in_piece(pieces)};
    }
    return status;
}

static void consume(struct stream *stream, size_t count)
{
    struct pieces *pieces = CONTAINER_OF(stream, struct pieces, stream);
    if (count == left_in_piece(pieces)) {
        free(pieces->piece);
        pieces->piece = NULL;
    }
    pieces->offset += (int64_t)count;
}

void pieces_init(struct pieces *pieces, struct store *store, struct delivery_id id, int64_t size,
                 char *first_piece, struct task *owner)
{
    static const struct stream_ops ops = {
        .peek = peek,
        .consume = consume,
        .can_splice_in = stream_cannot_splice,
    };
    *pieces = (struct pieces){{.ops = &ops}, store, owner, id, .size = size};
    pieces->piece = first_piece;
}

void pieces_fini(struct pieces *pieces)
{
    if (pieces->fetch) {
        store_release(&pieces->fetch->job);
    }
    free(pieces->piece);
}
