/* One worker's upstream connections. The pool never resends anything by itself. */
#pragma once

#include "base/table.h"
#include "upstream/connection.h"

struct pool {
    struct resolver *resolver;
    struct table groups; /* of connections that can stand in for each other */
    struct list idle;    /* the longest unused first */
    size_t idle_count;
};

/* Which of the connections that fit a spec will do. */
struct pool_choice {
    uint64_t client_id; /* 0, or the one client that the connection may serve */
    uint64_t avoid;     /* the id of one that will not, or 0 */
    bool fresh;         /* only one that is not open yet will */
};

void pool_init(struct pool *pool, struct resolver *resolver);

/* Every lease has been released. */
void pool_fini(struct pool *pool);

/* Fills in `lease`, at once with its stream or failure, or else later, when `owner` is woken. */
void pool_acquire(struct pool *pool, const struct connection_spec *spec, struct pool_choice choice,
                  struct lease *lease, struct task *owner);

/* A connection that this leaves unused is kept for `idle_us`, if it can carry another request. */
void pool_release(struct lease *lease, int64_t idle_us);

/* Frees descriptors. False if there was none to free. */
bool pool_close_idle(struct pool *pool);

/* Closes the idle ones to that name whose address is not among its latest. */
void pool_close_moved(struct pool *pool, struct str name, const struct lookup *latest);

/* Closes those that only this client could use. */
void pool_close_client(struct pool *pool, uint64_t client_id);
