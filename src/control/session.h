/*
 * The connections of the control socket. Each carries one request, as a line of JSON, and then its
 * answer: lines of {"item": ...}, and last {"done": true} or {"error": "..."}. An empty line only
 * shows that the daemon is alive.
 */
#pragma once

#include "io/command.h"

enum {
    MAX_SESSIONS = 64,
    MAX_ENDLESS_SESSIONS = 32, /* so that tails can never keep a command out */
    MAX_REQUEST_BYTES = 64 * 1024,
};

struct sessions {
    struct list all;
    int count, endless;
    command_start *start; /* is given every request that is a JSON object */
    void *context;
};

void sessions_init(struct sessions *sessions, command_start *start, void *context);

/* Tells each client that the daemon is stopping. */
void sessions_fini(struct sessions *sessions);

/* Takes over `fd`. */
void sessions_add(struct sessions *sessions, int fd);
