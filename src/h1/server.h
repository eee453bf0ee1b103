/* Our end of the HTTP/1 connections that one worker has accepted on one listener. */
#pragma once

#include "stream/service.h"

struct h1_server_limits {
    int max_connections; /* of the whole process */
    size_t max_head;
    int64_t head_timeout_us;
    int64_t idle_us;
};

struct h1_server {
    struct service *service;
    struct h1_server_limits limits; /* the owner may change them at any time */
    struct list sessions;
    struct task *drained; /* while draining: woken when the last connection has closed */
};

void h1_server_init(struct h1_server *server, struct service *service);

/* Closes every connection at once. The service must hold none of their streams. */
void h1_server_fini(struct h1_server *server);

/* Each takes over `fd`. With REFUSAL_SHORTAGE it is closed on return. */
void h1_server_accept(struct h1_server *server, int fd, bool loopback);
void h1_server_refuse(struct h1_server *server, int fd, enum refusal refusal);

/* Closes idle connections now, and the others after their response. */
void h1_server_drain(struct h1_server *server, struct task *drained);
bool h1_server_is_empty(const struct h1_server *server);
