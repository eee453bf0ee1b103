/* How a command talks to the control socket of a running daemon. */
#pragma once

#include "base/error.h"

#include <jansson.h>

/* The flags that every such command takes. Each text is NULL when not given. */
struct remote {
    const char *address; /* --control */
    const char *file;    /* -c */
    bool json;
};

/* Borrows one item of the answer. False, with the cause in `error`, ends the conversation. */
typedef bool remote_reader(json_t *item, void *context, struct error *error);

/*
 * Sends `request`, an object whose "command" names the command, and passes on each item of the
 * answer as it comes. It takes over `request`, and a NULL one is a shortage of memory. It prints
 * any failure, the daemon's or its own, on stderr, and returns the exit status.
 */
int remote_ask(const struct remote *remote, json_t *request, remote_reader *reader, void *context);
