/*
 * An OpenSSL BIO over recv and send. What the socket has no room for waits in a backlog here,
 * because OpenSSL fails if it has to answer a certificate request while a record is half written.
 */
#include "tls/wire.h"

#include "base/io_result.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    /* One record of data and a long certificate chain fit. Past this, OpenSSL has to wait. */
    MAX_BACKLOG = 64 * 1024
};

static int read_early(struct tls_wire *wire, char *data, size_t size)
{
    size_t count = size < wire->early_length ? size : wire->early_length;
    memcpy(data, wire->early, count);
    wire->early_length -= count;
    memmove(wire->early, wire->early + count, wire->early_length);
    if (wire->early_length == 0) {
        free(wire->early);
        wire->early = NULL;
    }
    return (int)count;
}

static int on_read(BIO *bio, char *data, int size)
{
    struct tls_wire *wire = BIO_get_data(bio);
    if (wire->early) {
        return read_early(wire, data, (size_t)size);
    }
    ssize_t count = recv(wire->fd, data, (size_t)size, 0);
    wire->read_short = count < size;
    wire->at_end = count == 0;
    BIO_clear_retry_flags(bio);
    if (count < 0 && errno == EAGAIN) {
        BIO_set_retry_read(bio);
    } else if (count < 0) {
        wire->error = errno;
    }
    return (int)count;
}

/* Returns how much the socket took, which may be nothing, or IO_FAILED. */
static ssize_t send_some(struct tls_wire *wire, const char *data, size_t size)
{
    ssize_t count = send(wire->fd, data, size, MSG_NOSIGNAL);
    if (count < 0 && errno != EAGAIN) {
        wire->error = errno;
        return IO_FAILED;
    }
    return count < 0 ? 0 : count;
}

int tls_wire_flush(struct tls_wire *wire)
{
    while (wire->backlog_length > 0) {
        ssize_t count = send_some(wire, wire->backlog, wire->backlog_length);
        if (count <= 0) {
            return count == 0 ? IO_AGAIN : IO_FAILED;
        }
        wire->backlog_length -= (size_t)count;
        memmove(wire->backlog, wire->backlog + count, wire->backlog_length);
    }
    free(wire->backlog);
    wire->backlog = NULL;
    return 1;
}

static bool add_to_backlog(struct tls_wire *wire, const char *data, size_t size)
{
    char *grown = realloc(wire->backlog, wire->backlog_length + size);
    if (!grown) {
        wire->error = ENOMEM;
        return false;
    }
    memcpy(grown + wire->backlog_length, data, size);
    wire->backlog = grown;
    wire->backlog_length += size;
    return true;
}

static int on_write(BIO *bio, const char *data, int size)
{
    struct tls_wire *wire = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (tls_wire_flush(wire) == IO_FAILED) {
        return -1;
    }
    if (wire->backlog_length >= MAX_BACKLOG) {
        BIO_set_retry_write(bio);
        return -1;
    }
    ssize_t sent = wire->backlog ? 0 : send_some(wire, data, (size_t)size);
    if (sent < 0 || (sent < size && !add_to_backlog(wire, data + sent, (size_t)(size - sent)))) {
        return -1;
    }
    return size;
}

static long on_control(BIO *bio, int command, long number, void *pointer)
{
    (void)bio;
    (void)number;
    (void)pointer;
    return command == BIO_CTRL_FLUSH;
}

BIO_METHOD *tls_wire_method_new(void)
{
    BIO_METHOD *method = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "wire");
    if (method) {
        BIO_meth_set_read(method, on_read);
        BIO_meth_set_write(method, on_write);
        BIO_meth_set_ctrl(method, on_control);
    }
    return method;
}

BIO *tls_wire_open(const BIO_METHOD *method, struct tls_wire *wire)
{
    BIO *bio = BIO_new(method);
    if (bio) {
        BIO_set_data(bio, wire);
    }
    return bio;
}
