/* Accepts connections on a listening socket that several workers may share. */
#pragma once

#include "base/address.h"
#include "io/loop.h"

struct acceptor {
    struct event event;
    struct task task;
    int fd;
    int spare_fd;
    int batch;
    int64_t paused_until_us;
    /* Takes over `fd`. With `exhausted` it is the last descriptor, and must be closed at once. */
    void (*on_client)(struct acceptor *acceptor, int fd, const struct address *peer,
                      bool exhausted);
};

/* Borrows `fd`. `shared` takes few connections a turn, so that other workers get theirs. */
void acceptor_init(struct acceptor *acceptor, int fd, bool shared,
                   void (*on_client)(struct acceptor *, int, const struct address *, bool));

/* First accepts what is already queued: closing the socket would reset those connections. */
void acceptor_fini(struct acceptor *acceptor);
