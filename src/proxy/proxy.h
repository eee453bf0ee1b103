/* What all the requests of one worker share. */
#pragma once

#include "call/request.h"
#include "io/fd_budget.h"

struct outbox;
struct store;

struct proxy {
    struct call_context calls;
    struct list exchanges;
    struct list openings;
    struct list gatherings;
    /* The owner sets these three. The last two are NULL without a store. */
    struct fd_budget *budget;
    struct store *store;
    struct outbox *outbox;
};

/* On the worker's own thread, like all that follows. */
bool proxy_init(struct proxy *proxy, const struct config *config, struct fleet *fleet,
                struct error *error);

/* No request may be under way. */
void proxy_fini(struct proxy *proxy);

/* After a reload. */
void proxy_configure(struct proxy *proxy, const struct config *config);
