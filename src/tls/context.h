/* What a TLS connection needs from its context. Everyone else uses tls/tls.h. */
#pragma once

#include "tls/sessions.h"
#include "tls/tls.h"

#include <stdatomic.h>

struct tls_context {
    atomic_int references;
    pthread_mutex_t lock; /* covers the late start of a deferred context */
    pthread_t starter;
    bool starting;
    uint64_t fingerprint;
    SSL_CTX *library;
    BIO_METHOD *wire_method;
    struct tls_sessions sessions;
    char server_name[]; /* empty: each origin's own host */
};

/* With only the settings that both ends share. NULL when memory is short. */
struct tls_context *tls_context_new_bare(const SSL_METHOD *method);

/* A new reference, which tls_context_free gives up. */
struct tls_context *tls_context_hold(struct tls_context *context);

/* In tls.c: sets the callbacks through which OpenSSL reports on a connection. */
void tls_watch_connections(SSL_CTX *library);

/* In tls.c too: whether tls_decline_http2 was called for this accepted connection. */
bool tls_declines_http2(const SSL *ssl);
