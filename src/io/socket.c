/* Reads, writes and readiness of one socket. */
#include "io/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <unistd.h>

enum {
    /* Bytes in flight do not count, so a long path stays full. Less costs CPU in wake-ups. */
    MAX_UNSENT_BYTES = 1024 * 1024
};

/* An error or a reset arrives as EV_READ with EV_WRITE, and without EV_CLOSED. */
static void on_event(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    struct socket *socket = context;
    /* A TLS read can be waiting for room to write, and a write for bytes to read. */
    if (socket->tls) {
        events |= EV_READ | EV_WRITE;
    }
    if ((events & EV_READ) || !socket->writable) {
        task_wake(socket->owner);
    }
    if (events & EV_READ) {
        socket->readable = true;
        socket->short_read = false;
    }
    socket->writable |= (events & EV_WRITE) != 0;
    socket->hung_up |= (events & EV_CLOSED) != 0;
}

static void release(struct socket *socket, bool orderly)
{
    if (socket->tls) {
        tls_free(socket->tls, orderly);
        socket->tls = NULL;
    }
    close(socket->fd);
    socket->fd = -1;
}

static bool watch(struct socket *socket)
{
    event_assign(&socket->event, loop_base(), socket->fd,
                 EV_READ | EV_WRITE | EV_CLOSED | EV_ET | EV_PERSIST, on_event, socket);
    if (event_add(&socket->event, NULL) != 0) {
        release(socket, false);
        return false;
    }
    return true;
}

bool socket_init(struct socket *socket, int fd, struct task *owner)
{
    *socket = (struct socket){.owner = owner, .fd = fd, .writable = true};
    return watch(socket);
}

void socket_tune(int fd, const struct address *address)
{
    if (address->any.sa_family == AF_UNIX) {
        return;
    }
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    /* Otherwise the kernel queues megabytes for a peer that has stopped reading. */
    setsockopt(fd, IPPROTO_TCP, TCP_NOTSENT_LOWAT, &(int){MAX_UNSENT_BYTES}, sizeof(int));
    /*
     * Pacing does no good on loopback, yet BBR would set a timer for each segment, which nearly
     * doubles the CPU for a large body. Every kernel has Reno, and lets any user choose it.
     */
    if (address_is_loopback(address)) {
        setsockopt(fd, IPPROTO_TCP, TCP_CONGESTION, "reno", sizeof "reno");
    }
}

static int start_connect(const struct address *address)
{
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd < 0) {
        return -errno;
    }
    socket_tune(fd, address);
    if (connect(fd, &address->any, address->length) != 0 && errno != EINPROGRESS) {
        int code = errno;
        close(fd);
        return -code;
    }
    return fd;
}

int socket_connect(struct socket *socket, const struct address *address, struct task *owner)
{
    int fd = start_connect(address);
    if (fd < 0) {
        return -fd;
    }
    *socket = (struct socket){.owner = owner, .fd = fd};
    return watch(socket) ? 0 : ENOMEM;
}

int socket_connect_result(struct socket *socket, const struct address *address)
{
    int code = 0;
    getsockopt(socket->fd, SOL_SOCKET, SO_ERROR, &code, &(socklen_t){sizeof code});
    if (code != 0 || address->any.sa_family == AF_UNIX) {
        return code;
    }
    /* Dialing a closed local port often enough ends in a socket that is connected to itself. */
    struct address own = {.length = sizeof own.local};
    getsockname(socket->fd, &own.any, &own.length);
    return memcmp(&own.any, &address->any, address->length) == 0 ? ECONNREFUSED : 0;
}

bool socket_move(struct socket *to, struct socket *from)
{
    event_del(&from->event);
    *to = *from;
    from->fd = -1;
    from->tls = NULL;
    return watch(to);
}

void socket_close(struct socket *socket)
{
    event_del(&socket->event);
    release(socket, true);
}

void socket_abort(struct socket *socket)
{
    struct linger none = {.l_onoff = 1};
    setsockopt(socket->fd, SOL_SOCKET, SO_LINGER, &none, sizeof none);
    event_del(&socket->event);
    release(socket, false);
}

static ssize_t result_of(ssize_t count)
{
    if (count >= 0) {
        return count;
    }
    return errno == EAGAIN ? IO_AGAIN : IO_FAILED;
}

static ssize_t after_read(struct socket *socket, ssize_t result, bool short_read)
{
    socket->readable = result != IO_AGAIN;
    socket->short_read = result > 0 && short_read;
    if (result >= AUTOTUNE_BULK_READ) {
        autotune_note_read(&socket->autotune, socket->fd, (size_t)result);
    }
    return result;
}

static ssize_t after_write(struct socket *socket, ssize_t result)
{
    socket->writable = result != IO_AGAIN;
    /* The peer may have answered before it reset. */
    socket->readable |= result == IO_FAILED;
    return result;
}

ssize_t socket_read(struct socket *socket, char *data, size_t size)
{
    if (!socket->readable) {
        return IO_AGAIN;
    }
    if (socket->tls) {
        ssize_t result = tls_read(socket->tls, data, size);
        return after_read(socket, result, tls_is_drained(socket->tls));
    }
    ssize_t result = result_of(recv(socket->fd, data, size, 0));
    return after_read(socket, result, (size_t)result < size);
}

ssize_t socket_write(struct socket *socket, struct str data, bool more)
{
    if (!socket->writable) {
        return IO_AGAIN;
    }
    int flags = MSG_NOSIGNAL | (more ? MSG_MORE : 0);
    return after_write(socket, socket->tls
                                   ? tls_write(socket->tls, data.ptr, data.len)
                                   : result_of(send(socket->fd, data.ptr, data.len, flags)));
}

ssize_t socket_splice_in(struct socket *socket, struct pipe *pipe, size_t most)
{
    if (!socket->readable) {
        return IO_AGAIN;
    }
    autotune_note_read(&socket->autotune, socket->fd, 0);
    ssize_t result =
        result_of(splice(socket->fd, NULL, pipe->write_fd, NULL, most, SPLICE_F_NONBLOCK));
    pipe->bytes += result > 0 ? (size_t)result : 0;
    return after_read(socket, result, false);
}

ssize_t socket_splice_out(struct socket *socket, struct pipe *pipe)
{
    if (!socket->writable) {
        return IO_AGAIN;
    }
    ssize_t result =
        result_of(splice(pipe->read_fd, NULL, socket->fd, NULL, pipe->bytes, SPLICE_F_NONBLOCK));
    pipe->bytes -= result > 0 ? (size_t)result : 0;
    return after_write(socket, result);
}

int socket_close_write(struct socket *socket)
{
    int result = socket->tls ? (int)after_write(socket, tls_close_write(socket->tls)) : 1;
    if (result == 1) {
        shutdown(socket->fd, SHUT_WR);
    }
    return result;
}

void socket_settle(struct socket *socket)
{
    if (socket->short_read && !socket->hung_up) {
        socket->readable = false;
    }
}

const char *socket_peer_ip(int fd, char text[ADDRESS_TEXT_SIZE])
{
    struct address peer = {.length = sizeof peer.local};
    return getpeername(fd, &peer.any, &peer.length) == 0
               ? address_format_ip(&peer, text)
               : memcpy(text, "unknown", sizeof "unknown");
}

bool socket_is_shortage(int code)
{
    return code == EMFILE || code == ENFILE || code == ENOMEM || code == ENOBUFS;
}
