/* The places that client connections hold, and the server in which they hold them. */
#pragma once

#include "io/fd_budget.h"
#include "io/socket.h"
#include "stream/service.h"
#include "tls/tls.h"

struct h1_server_limits {
    int max_connections; /* of the whole process */
    size_t max_head;
    int64_t head_timeout_us;
    int64_t idle_us;
};

struct h1_server {
    struct service *service;
    struct h1_server_limits limits; /* the owner may change them at any time */
    struct tls_context *tls;        /* for new connections, or NULL; the same goes for it */
    struct fd_budget *budget;
    struct list sessions;
    struct task *draining; /* set by h1_server_drain */

    /* Takes over a connection that opens as HTTP/2. It stays admitted until it is dismissed. */
    void (*on_http2)(struct h1_server *server, struct socket *socket, struct client *client,
                     struct str input);
};

/* How long a connection may stay idle. It is a second at most while others wait for descriptors. */
static inline int64_t h1_server_idle_limit_us(const struct h1_server *server)
{
    int64_t limit_us = server->limits.idle_us;
    return fd_budget_is_crowded(server->budget) ? time_min(limit_us, SECOND_US) : limit_us;
}

/* Takes a place for a new connection. False at max_connections. */
bool h1_server_admit(const struct h1_server *server);

/* Gives the place back when its connection could not be set up. */
void h1_server_undo_admission(void);

/* An admitted connection has ended: its place is free, and the service is told. */
void h1_server_dismiss(struct h1_server *server, struct client *client);

/* Counts a refused connection until it is dismissed. False when too many linger already. */
bool h1_server_count_refused(void);
void h1_server_dismiss_refused(struct h1_server *server, struct client *client);

/* Wakes the task that drains the server, if there is one. */
void h1_server_report_to_drain(const struct h1_server *server);
