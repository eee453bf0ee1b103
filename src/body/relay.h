/* Moves one body from a stream to another, no faster than the slower of them. */
#pragma once

#include "stream/stream.h"

enum relay_status {
    RELAY_STARVED, /* all that has come is sent */
    RELAY_BLOCKED, /* by the sink, or to give others a turn */
    RELAY_ENDED,   /* the body's end is written, and waits for the caller to flush or close */
    RELAY_SOURCE_FAILED,
    RELAY_SINK_FAILED,
};

/* Whether it may have more to move. */
static inline bool relay_is_open(enum relay_status status)
{
    return status == RELAY_STARVED || status == RELAY_BLOCKED;
}

struct relay {
    struct stream *source, *sink;
    struct pipe_pool *pipes;
    struct pipe *pipe;
    int64_t moved_us; /* when bytes last moved */
    bool moved;       /* whether any have */
    enum relay_status status;
};

void relay_init(struct relay *relay, struct stream *source, struct stream *sink,
                struct pipe_pool *pipes);

/* Harmless on a relay that is all zeros. */
void relay_fini(struct relay *relay);

/* Moves what it can. A failure, like the end, is final. */
enum relay_status relay_pump(struct relay *relay, struct task *owner);

/* The same, but RELAY_ENDED only once the sink has sent everything. */
enum relay_status relay_drain(struct relay *relay, struct task *owner);
