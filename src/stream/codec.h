/* What one wire version does with a connection to an upstream: it opens streams on it. */
#pragma once

#include "io/socket.h"
#include "stream/stream.h"

enum codec_state {
    CODEC_STARTING, /* waits for the peer to say what it takes */
    CODEC_READY,    /* can open one more stream */
    CODEC_BUSY,     /* has all the streams that it can carry, or is skipping an unwanted response */
    CODEC_BROKEN,   /* will never open another */
};

/* The state of one such connection. Each version embeds it in its own. */
struct codec {
    const struct protocol *protocol;
    enum failure failure; /* when it has gone from CODEC_STARTING to CODEC_BROKEN */
    const char *cause;
};

struct protocol {
    /* How many requests may wait for one dial, before the peer has said how many it takes. */
    int streams;

    /*
     * Takes over the connected socket, and closes it on failure. `owner` is woken for whatever
     * concerns the connection and no stream.
     */
    struct codec *(*start)(struct socket *socket, struct task *owner, size_t max_head);

    /* Does the connection's own reading and writing. */
    enum codec_state (*poll)(struct codec *codec);

    /* Right after CODEC_READY. Closing the stream hands it back. NULL when memory is short. */
    struct stream *(*open)(struct codec *codec, struct task *owner);

    /* No stream may be open. */
    void (*close)(struct codec *codec);
};
