/* One worker's side of one port: it accepts, speaks HTTP, and hands requests to the proxy. */
#pragma once

#include "daemon/ports.h"
#include "h2/server.h"
#include "io/acceptor.h"
#include "proxy/intake.h"

struct listener {
    struct list link;
    struct table_entry by_port;
    const struct port *port; /* NULL once it is draining */
    bool accepting;
    struct acceptor acceptor;
    struct h1_server http1;
    struct h2_server http2; /* takes connections over from `http1` */
    struct intake intake;
};

/* It accepts nothing yet. NULL when memory is short. */
struct listener *listener_new(const struct port *port, struct proxy *proxy,
                              struct fd_budget *budget);

/* Closes its connections at once. The proxy holds none of their requests. */
void listener_free(struct listener *listener);

/* Accepts, and serves by the port's settings, which belong to `snapshot`. */
void listener_open(struct listener *listener, struct snapshot *snapshot, enum acceptor_mode mode);

/* While the budget is crowded, closes the connections that have been idle for a while. */
void listener_shed_idle(struct listener *listener);

/* Lets go of the port. `task` is woken as its connections come to their end. */
void listener_drain(struct listener *listener, struct task *task);

/* Frees what a draining listener needs no more: first its snapshot, and at last itself. */
void listener_sweep(struct listener *listener);
