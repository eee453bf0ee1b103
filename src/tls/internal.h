/* The insides of a context and of a connection, which only this directory sees. */
#pragma once

#include "http/failure.h"
#include "tls/sessions.h"
#include "tls/wire.h"

#include <stdatomic.h>

/* An ALPN name that is never chosen. It tells a parent that intercepts who is calling. */
#define ALPN_RETRYD "\x06retryd"

struct tls_context {
    atomic_int references;
    pthread_mutex_t lock; /* covers the late start of a deferred context */
    pthread_t starter;
    bool starting;
    uint64_t fingerprint;
    SSL_CTX *ssl_ctx;
    BIO_METHOD *wire_method;
    struct tls_sessions sessions;
    char server_name[]; /* empty: each origin's own host */
};

struct tls {
    SSL *ssl;
    struct tls_context *context;
    struct tls_wire wire;
    size_t uncounted; /* bytes of the caller's whose record is still in the wire's backlog */
    bool established;
    bool asked_for_certificate;
    bool closed_write;
    bool declines_http2;
    bool peer_is_retryd;
    int read_end; /* IO_AGAIN until the input has ended; an end met behind data waits here */
    enum failure failure;
    const char *cause;
    char origin[]; /* a client's key to its session in the context's cache */
};

/* With only the settings that both ends share. NULL when memory is short. */
struct tls_context *tls_context_new_bare(const SSL_METHOD *method);

/* A connection that is not yet set to either end. NULL when memory is short. */
struct tls *tls_new_bare(struct tls_context *context, int fd, struct str origin);
