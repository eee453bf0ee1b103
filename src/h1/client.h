/* Our end of an HTTP/1 connection to an upstream. */
#pragma once

#include "io/socket.h"
#include "stream/stream.h"

/* Takes over the connected socket, and closes it on failure. */
struct stream *h1_client_new(struct socket *socket, size_t max_head);
