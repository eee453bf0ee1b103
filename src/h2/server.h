/* Our end of the HTTP/2 connections of one worker's listener. Each began as an HTTP/1 one. */
#pragma once

#include "h1/server.h"
#include "io/socket.h"

struct h2_server {
    struct h1_server *front; /* admits the clients, and has the service, limits and drain */
    bool forward;            /* its service routes by whole URLs; the owner may change it */
    struct list sessions;
};

void h2_server_init(struct h2_server *server, struct h1_server *front);

/* Closes every connection at once. The service must hold none of their streams. */
void h2_server_fini(struct h2_server *server);

/* Takes over the socket and the client. `input` is all that has been read, preface first. */
void h2_server_adopt(struct h2_server *server, struct socket *socket, struct client *client,
                     struct str input);

/* Has each connection look again at whether the front is draining or its budget is crowded. */
void h2_server_wake(struct h2_server *server);

bool h2_server_expects_requests(const struct h2_server *server);
bool h2_server_is_empty(const struct h2_server *server);
