/* A small HTTP server on libevhtp: one GET or HEAD for each connection, with all else bounded. */
#pragma once

#include "admin/scrape.h"
#include "base/address.h"

struct reply {
    int status;
    const char *content_type;
    struct scrape *rest; /* writes the rest of the body, or is NULL; the server frees it */
};

/* Each replaces what `body` holds with a line of text. */
struct reply reply_text(struct evbuffer *body, int status, const char *text);
struct reply reply_no_memory(struct evbuffer *body);

/* Adds the body, or the start of it, to `body`. */
typedef struct reply server_handler(const char *path, struct evbuffer *body, void *context);

struct server;

/* Accepts on its own duplicate of `fd`, and only Unix clients until server_set_allowed. */
struct server *server_new(int fd, server_handler *handler, void *context);
void server_free(struct server *server);

/* False, with nothing changed, when memory is short. */
bool server_set_allowed(struct server *server, const struct cidr_list *allowed);
