/* The latest TLS session of each origin, bounded, for any thread. */
#pragma once

#include "base/list.h"
#include "base/table.h"

#include <openssl/ssl.h>
#include <pthread.h>

enum {
    TLS_MAX_SESSIONS = 256
};

struct tls_sessions {
    pthread_mutex_t lock;
    struct table by_origin;
    struct list by_age; /* oldest first */
};

void tls_sessions_init(struct tls_sessions *sessions);
void tls_sessions_fini(struct tls_sessions *sessions);

/* Keeps a copy, or nothing when memory is short. */
void tls_sessions_keep(struct tls_sessions *sessions, struct str origin,
                       const SSL_SESSION *session);
void tls_sessions_forget(struct tls_sessions *sessions, struct str origin);

/* Has `ssl` try to resume the origin's session, if there is one. */
void tls_sessions_offer(struct tls_sessions *sessions, struct str origin, SSL *ssl);
