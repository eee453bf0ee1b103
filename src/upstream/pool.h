/* One worker's upstream connections. The pool never resends anything by itself. */
#pragma once

#include "base/table.h"
#include "upstream/dial.h"

struct pool {
    struct resolver *resolver;
    struct table racks;
    struct list idle; /* the longest unused first */
    size_t idle_count;
};

struct connection {
    struct stream *stream;
    bool reused;

    /* The pool's own. */
    struct rack *rack;
    struct list in_rack;
    struct list in_pool;
    struct task task;
    int64_t skip_until_us;
    int64_t idle_until_us;
    struct address resolved; /* empty unless the connection is to be left when its name moves */
    int64_t stays_until_us;
};

void pool_init(struct pool *pool, struct resolver *resolver);

/* Every connection has been given back. */
void pool_fini(struct pool *pool);

/*
 * `client_id` is 0, or the one client that the connection may serve. The first returns NULL when
 * none is idle; the second takes over the socket, and returns NULL when memory is short.
 */
struct connection *pool_take(struct pool *pool, const struct endpoint *endpoint, uint64_t client_id,
                             struct task *owner);
struct connection *pool_adopt(struct pool *pool, const struct endpoint *endpoint,
                              uint64_t client_id, const struct dial_result *dialed,
                              size_t max_head);

/* Keeps it for `idle_us` if it can carry another request, and closes it otherwise. */
void pool_give_back(struct connection *connection, int64_t idle_us);

/* Frees descriptors. False if there was none to free. */
bool pool_close_idle(struct pool *pool);

/* Closes those that only this client could use. */
void pool_close_client(struct pool *pool, uint64_t client_id);

/* After a reload: closes idle connections whose variant no endpoint will have again. */
void pool_close_variants(struct pool *pool);
