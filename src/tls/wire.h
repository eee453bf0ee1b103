/* The socket under a TLS connection. It takes whole records, and notes how its last call went. */
#pragma once

#include <openssl/bio.h>
#include <stdbool.h>

struct tls_wire {
    int fd;
    int error;       /* the errno of a call that failed for good, else 0 */
    bool read_short; /* the last read left nothing in the socket */
    bool at_end;
    char *backlog; /* what OpenSSL has written and the socket has not taken; the owner frees it */
    size_t backlog_length;
    char *early; /* input that was read before TLS began; the owner frees it */
    size_t early_length;
};

/* Sends the backlog. 1 when there is none left, IO_AGAIN or IO_FAILED. */
int tls_wire_flush(struct tls_wire *wire);

/* NULL when memory is short. */
BIO_METHOD *tls_wire_method_new(void);

/* NULL when memory is short. `method` and `wire` must outlive the result. */
BIO *tls_wire_open(const BIO_METHOD *method, struct tls_wire *wire);
