/* The CONNECT that opens a way through a parent proxy. */
#pragma once

#include "io/socket.h"
#include "stream/stream.h"
#include "upstream/parent.h"

/* It starts as all zeros. */
struct parent_tunnel {
    size_t sent;
    uint32_t scanned;
    bool open;
    enum failure failure; /* with STREAM_FAILED */
    const char *cause;
};

/* Asks for a tunnel to `origin`. It reads no byte past the answer: the server may speak first. */
enum stream_status parent_tunnel_advance(struct parent_tunnel *tunnel, struct socket *socket,
                                         const struct parent *parent, const struct origin *origin);
