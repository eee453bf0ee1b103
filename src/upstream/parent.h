/* Another proxy on the way to upstreams: which of them go through it, and how to ask it. */
#pragma once

#include "config/config.h"
#include "io/socket.h"
#include "stream/stream.h"

/* A copy of the settings that any thread may hold, and that outlives its config. */
struct parents;

struct parent {
    struct origin server;
    struct str login; /* the value of Proxy-Authorization, or empty */
    uint64_t fingerprint;
};

/* NULL when memory is short. */
struct parents *parents_new(const struct parent_settings *settings);

/* Both take NULL. */
struct parents *parents_hold(struct parents *parents);
void parents_release(struct parents *parents);

/* NULL when that origin is dialed directly. `tunneled` says that it would take a CONNECT. */
const struct parent *parents_pick(const struct parents *parents, const struct origin *origin,
                                  bool tunneled);

/* A constant phrase that names the status of a parent's refusal. */
const char *parent_refusal(int status);

/* A CONNECT to a parent. It starts as all zeros. */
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
