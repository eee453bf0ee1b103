/* An OpenSSL BIO over recv and send. */
#include "tls/wire.h"

#include <errno.h>
#include <sys/socket.h>

static int settle(BIO *bio, ssize_t count, int direction)
{
    struct tls_wire *wire = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (count < 0 && errno == EAGAIN) {
        BIO_set_flags(bio, BIO_FLAGS_SHOULD_RETRY | direction);
    } else if (count < 0) {
        wire->error = errno;
    }
    return (int)count;
}

static int on_read(BIO *bio, char *data, int size)
{
    struct tls_wire *wire = BIO_get_data(bio);
    ssize_t count = recv(wire->fd, data, (size_t)size, 0);
    wire->read_short = count < size;
    wire->at_end = count == 0;
    return settle(bio, count, BIO_FLAGS_READ);
}

static int on_write(BIO *bio, const char *data, int size)
{
    const struct tls_wire *wire = BIO_get_data(bio);
    return settle(bio, send(wire->fd, data, (size_t)size, MSG_NOSIGNAL), BIO_FLAGS_WRITE);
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
