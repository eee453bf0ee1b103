/* A request's body as it comes from the client, kept so that each attempt can read all of it. */
#pragma once

#include "body/replay.h"
#include "stream/stream.h"

struct upload {
    struct stream *client;
    const struct process_settings *limits;
    struct replay kept;
    int64_t declared;   /* the head's body_length */
    int64_t max_replay; /* what an attempt can send and still leave the body fit for another */
    int64_t room;       /* how much more may be kept */
    bool expecting;     /* the client waits for a 100, and has sent none of the body */
    bool read_ahead;    /* upload_read_ahead has had its one turn */
    bool ended;
    bool failed;      /* the client's stream says why */
    bool lost;        /* a byte went out without being kept, so only that attempt can go on */
    bool awaits_disk; /* the last STREAM_AGAIN was for the disk, and not for the client */
};

/* One attempt's place in the body. It is a stream that can only be read, as a relay's source. */
struct cursor {
    struct stream stream;
    struct upload *upload;
    int64_t offset;
};

/* `limits` is read anew for each piece. `owner` is woken when a wait for the disk is over. */
void upload_init(struct upload *upload, struct stream *client, const struct head *request,
                 int64_t max_body, const struct process_settings *limits, struct task *owner);

/* Frees what is kept. No cursor may read afterwards. */
void upload_fini(struct upload *upload);

/* Gives what `from` has kept to another task. `from` is left with nothing to free. */
void upload_move(struct upload *upload, struct upload *from, struct task *owner);

/*
 * Takes in as much as can be kept, while no attempt is reading. Returns the size of the piece that
 * it stopped at for want of room, or 0.
 */
size_t upload_gather(struct upload *upload, struct task *owner);

/*
 * A client that has left says so only after its last byte. So this takes in, once, as much beyond
 * `max_body` as can hide in the kernel's buffers. The body is still sent only once.
 */
void upload_read_ahead(struct upload *upload, struct task *owner);

/* No attempt will follow, so what comes from here on is not kept. */
void upload_stop_keeping(struct upload *upload);

void cursor_init(struct cursor *cursor, struct upload *upload);
