/*
 * A connected, non-blocking socket, plain or TLS. It is registered once, edge-triggered, and
 * remembers its readiness, so a call that could only say IO_AGAIN makes no system call.
 */
#pragma once

#include "base/address.h"
#include "base/io_result.h"
#include "io/autotune.h"
#include "io/loop.h"
#include "io/pipe.h"
#include "tls/tls.h"

struct socket {
    struct event event;
    struct task *owner; /* woken by each event */
    struct tls *tls;
    int fd;
    struct autotune autotune;
    bool readable : 1;
    bool writable : 1;
    bool short_read : 1; /* the last read left the kernel's queue empty, and no event came since */
    bool hung_up : 1;    /* the peer's FIN has arrived, perhaps behind unread bytes */
};

/* Takes over `fd`, and closes it on failure. */
bool socket_init(struct socket *socket, int fd, struct task *owner);

/* Sets the TCP options for a socket that will connect to `address`, or listens on it. */
void socket_tune(int fd, const struct address *address);

/* Starts to connect, and returns 0 or an errno. The socket turns writable when that has ended. */
int socket_connect(struct socket *socket, const struct address *address, struct task *owner);

/* Once writable: 0, or the errno of the failed connect. */
int socket_connect_result(struct socket *socket, const struct address *address);

/* Moves an open socket to new memory. On failure it is closed. */
bool socket_move(struct socket *to, struct socket *from);

void socket_close(struct socket *socket);

/* Closes with a reset, so that the peer cannot take it for the end of the data. */
void socket_abort(struct socket *socket);

ssize_t socket_read(struct socket *socket, char *data, size_t size);

/* With `more`, a splice or socket_close_write comes next, and shares a packet with these bytes. */
ssize_t socket_write(struct socket *socket, struct str data, bool more);

/* Plaintext only. The pipe is empty for the first, and is not for the second. */
ssize_t socket_splice_in(struct socket *socket, struct pipe *pipe, size_t most);
ssize_t socket_splice_out(struct socket *socket, struct pipe *pipe);

/* 1 when the FIN is on its way, IO_AGAIN or IO_FAILED. */
int socket_close_write(struct socket *socket);

/*
 * Skips the read that would only confirm that a short read emptied the socket. A reset that came
 * together with those bytes then goes unseen until the next write, so this is for the end of a
 * message, never for its middle.
 */
void socket_settle(struct socket *socket);

/* As address_format_ip, for the other end; "unknown" once that has reset the connection. */
const char *socket_peer_ip(int fd, char text[ADDRESS_TEXT_SIZE]);

/* Whether this errno tells of a shortage here rather than of the peer. */
bool socket_is_shortage(int code);
