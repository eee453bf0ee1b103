/* One client's connection. server.c admits and keeps them, and session.c runs each. */
#pragma once

#include "h1/admission.h"
#include "h1/connection.h"

enum session_state {
    SESSION_HANDSHAKING, /* in its TLS handshake */
    SESSION_NEW,
    SESSION_IDLE,
    SESSION_READING,
    SESSION_WAITING,  /* its request waits for a descriptor */
    SESSION_SERVING,  /* the service has the stream */
    SESSION_REFUSING, /* the same, but only to write a refusal */
    SESSION_FLUSHING,
    SESSION_LINGERING,
};

struct session {
    struct h1_connection connection;
    struct task task;
    struct client client;
    struct list link;
    struct h1_server *server;
    struct fd_waiter waiter;
    struct head *request; /* while it waits */
    int64_t since_us;
    uint8_t state;   /* enum session_state */
    uint8_t version; /* of the request; 0 before the first */
    bool refused;    /* for its address or for a limit, and so outside max_connections */
};

/* Takes over `fd`, and closes it on failure. False when memory is short. */
bool h1_session_init(struct session *session, struct h1_server *server, int fd);

/* Awaits the first request, behind a handshake unless `tls` is NULL. It takes over `tls`. */
void h1_session_begin(struct session *session, struct tls *tls);

/* Has the service write its answer, after which the connection closes. `cause` may be NULL. */
void h1_session_refuse(struct session *session, enum refusal refusal, const char *cause);

void h1_session_free(struct session *session);

/* NULL for a stream that is not an HTTP/1 client's. */
struct session *h1_session_of(const struct stream *stream);
