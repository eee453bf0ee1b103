/* Accepts connections on a listening socket that several workers may share. */
#pragma once

#include "base/address.h"
#include "io/fd_budget.h"

enum acceptor_mode {
    ACCEPTOR_ALONE,
    ACCEPTOR_SHARED, /* takes few connections a turn, so that other workers get theirs */
};

struct acceptor {
    struct event event;
    struct task task;
    struct fd_budget *budget;
    int fd;
    enum acceptor_mode mode;
    void (*on_client)(struct acceptor *acceptor, int fd, const struct address *peer);
};

/* Borrows `fd`. `on_client` takes over each accepted descriptor, and counts it in `budget`. */
void acceptor_init(struct acceptor *acceptor, int fd, enum acceptor_mode mode,
                   struct fd_budget *budget,
                   void (*on_client)(struct acceptor *, int, const struct address *));

/* First accepts what is already queued: closing the socket would reset those connections. */
void acceptor_fini(struct acceptor *acceptor);
