/* A small HTTP server on libevhtp: one GET or HEAD for each connection, with all else bounded. */
#pragma once

#include "base/address.h"

#include <event2/buffer.h>

struct reply {
    int status;
    const char *content_type;
};

#define TEXT_TYPE "text/plain; charset=utf-8"

/* Adds the whole body to `body`. */
typedef struct reply server_handler(const char *path, struct evbuffer *body, void *context);

struct server;

/* Accepts on its own duplicate of `fd`, and only Unix clients until server_set_allowed. */
struct server *server_new(int fd, server_handler *handler, void *context);
void server_free(struct server *server);

/* False, with nothing changed, when memory is short. */
bool server_set_allowed(struct server *server, const struct cidr_list *allowed);
