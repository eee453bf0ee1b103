/* Makes one connection to an endpoint: lookup, a race between its addresses, a parent, and TLS. */
#pragma once

#include "dns/resolver.h"
#include "io/socket.h"
#include "stream/stream.h"
#include "upstream/route.h"

struct dial;

/* What a connection is to speak. In the clear there is no asking, and DIAL_EITHER is not used. */
enum dial_version {
    DIAL_HTTP1,
    DIAL_HTTP2,
    DIAL_EITHER, /* HTTP/2 if the server agrees by ALPN */
    DIAL_OTHER,  /* not HTTP, so nothing is offered by ALPN */
};

struct dial_spec {
    /*
     * It owns the endpoint's `tls`, `deny` and `parent`, and gives the deadline. The dial holds it.
     * With NULL, the caller keeps those alive, and the dial has no deadline.
     */
    struct route *route;
    struct endpoint endpoint;
    const struct address *first; /* of the name's addresses, the one to try first; may be empty */
    int64_t first_known_us;      /* when the answer that gave it arrived */
    bool bare;                   /* leaves TLS out, for a tunnel */
    enum dial_version version;
};

struct dial_result {
    struct socket *socket;          /* with STREAM_OK; the caller may move it out */
    const struct address *resolved; /* with STREAM_OK: the socket's peer, if a name led to it */
    bool http2;                     /* with STREAM_OK */
    enum failure failure;           /* with STREAM_FAILED */
    const char *cause;
    bool shared; /* it failed in a lookup that another request had begun */
};

/* Copies what it needs of `spec`. NULL when memory is short. */
struct dial *dial_new(const struct dial_spec *spec, struct resolver *resolver, struct task *owner);

/* Takes NULL. */
void dial_free(struct dial *dial);

/* After a failure: starts over, within the same deadline. */
void dial_restart(struct dial *dial, struct resolver *resolver);

/* The owner calls it each time it runs, until it says something other than STREAM_AGAIN. */
enum stream_status dial_advance(struct dial *dial, struct dial_result *result);

/* After STREAM_AGAIN: a constant phrase, such as "the TLS handshake". */
const char *dial_step_name(const struct dial *dial);
