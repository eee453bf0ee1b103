/* Makes one connection to an endpoint: lookup, a race between its addresses, and TLS. */
#pragma once

#include "dns/resolver.h"
#include "io/socket.h"
#include "stream/stream.h"
#include "upstream/endpoint.h"

struct dial;

struct dial_result {
    struct socket *socket;          /* with STREAM_OK; the caller may move it out */
    const struct address *resolved; /* with STREAM_OK: the socket's peer, if a name led to it */
    enum failure failure;           /* with STREAM_FAILED */
    const char *cause;
};

/* `bare` leaves TLS out, for a tunnel. NULL when memory is short. */
struct dial *dial_new(const struct endpoint *endpoint, bool bare, struct resolver *resolver,
                      int64_t timeout_us, struct task *owner);
void dial_free(struct dial *dial);

/* The owner calls it each time it runs, until it says something other than STREAM_AGAIN. */
enum stream_status dial_advance(struct dial *dial, struct dial_result *result);
