/* What a server of any wire version hands its requests to. */
#pragma once

#include "base/address.h"
#include "stream/stream.h"

/* The connection that a request came on. It lasts until the stream is closed. */
struct client {
    uint64_t id; /* unique in the process */
    int fd;
    bool loopback;
    bool pinned; /* it has authenticated a connection, so its upstream connections are its own */
    bool secure; /* it speaks TLS to retryd */
    struct interception *interception; /* the service's; set inside a CONNECT that it has opened */
};

/* Why a connection is turned away without a request. */
enum refusal {
    REFUSAL_MALFORMED,
    REFUSAL_HEAD_TOO_LARGE,
    REFUSAL_HEAD_TIMEOUT,
    REFUSAL_VERSION,
    REFUSAL_CLIENT_DENIED,
    REFUSAL_CONNECTION_LIMIT,
    REFUSAL_SHORTAGE,
};

/* How a TLS connection ended before its first request. */
enum handshake_fault {
    HANDSHAKE_FAILED,    /* the handshake failed, with an alert from one side or the other */
    HANDSHAKE_STALLED,   /* the handshake timed out */
    HANDSHAKE_ABANDONED, /* the client closed promptly and without a word */
};

/* The first two answer on `stream` and close it, now or later. The first takes over `request`. */
struct service {
    void (*on_request)(struct service *service, struct stream *stream, struct client *client,
                       struct head *request);
    void (*on_refusal)(struct service *service, struct stream *stream, enum refusal refusal,
                       const char *cause);
    void (*on_bad_handshake)(struct service *service, const struct client *client,
                             enum handshake_fault how, const char *cause);
    void (*on_close)(struct service *service, struct client *client);
};
