/* The socket under a TLS connection. Unlike OpenSSL's own, it remembers how its last call went. */
#pragma once

#include <openssl/bio.h>
#include <stdbool.h>

struct tls_wire {
    int fd;
    int error;       /* the errno of a call that failed for good, else 0 */
    bool read_short; /* the last read left nothing in the socket */
    bool at_end;
};

/* NULL when memory is short. */
BIO_METHOD *tls_wire_method_new(void);

/* NULL when memory is short. `method` and `wire` must outlive the result. */
BIO *tls_wire_open(const BIO_METHOD *method, struct tls_wire *wire);
