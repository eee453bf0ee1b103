/* A thread with an event loop. The main thread makes these calls, and each waits for the worker. */
#pragma once

#include "daemon/ports.h"
#include "daemon/storage.h"
#include "fleet/fleet.h"
#include "io/acceptor.h"
#include "proxy/snapshot.h"

struct worker;

/* What a worker is started with. */
struct worker_setup {
    const struct config *config;
    const struct ports *ports;     /* read only while the main thread waits */
    const struct storage *storage; /* likewise */
    struct fleet *fleet;
    enum acceptor_mode mode;
    struct doorbell *idle; /* rung when worker_is_idle becomes true */
};

struct worker *worker_start(const struct worker_setup *setup, struct error *error);

/* Cuts whatever is still under way, and frees the worker. */
void worker_stop(struct worker *worker);

/* Gets ready to accept on every port, so that worker_serve cannot fail. */
bool worker_prepare(struct worker *worker, struct error *error);

/*
 * Accepts on the ports that have one of `snapshot`'s listeners, and drains the others. With NULL it
 * drains all. `descriptors` is the size of the worker's fd_budget.
 */
void worker_serve(struct worker *worker, struct snapshot *snapshot, int descriptors);

/* Returns once the worker's loop has turned. */
void worker_ping(struct worker *worker);

/* Whether it has no port and no connection left. It does not wait. */
bool worker_is_idle(const struct worker *worker);
