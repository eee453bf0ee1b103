/* Moves one body from a stream to another, no faster than the slower of them. */
#pragma once

#include "stream/stream.h"

enum flow {
    FLOW_STARVED, /* all that has come is sent */
    FLOW_BLOCKED, /* by the sink, or to give others a turn */
    FLOW_ENDED,   /* the body's end is written, and waits for the caller to flush or close */
    FLOW_SOURCE_FAILED,
    FLOW_SINK_FAILED,
};

struct relay {
    struct stream *source, *sink;
    struct pipe_pool *pipes;
    struct pipe *pipe;
    int64_t moved_us; /* when bytes last moved */
    bool moved;       /* whether any have */
    enum flow flow;
};

void relay_init(struct relay *relay, struct stream *source, struct stream *sink,
                struct pipe_pool *pipes);

/* Harmless on a relay that is all zeros. */
void relay_fini(struct relay *relay);

/* Moves what it can. A failure, like the end, is final. */
enum flow relay_pump(struct relay *relay, struct task *owner);

/* The same, but FLOW_ENDED only once the sink has sent everything. */
enum flow relay_drain(struct relay *relay, struct task *owner);
