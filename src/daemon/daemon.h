/* All that a running retryd consists of. It belongs to the main thread and that thread's loop. */
#pragma once

#include "admin/admin.h"
#include "control/control.h"
#include "daemon/worker.h"

struct daemon {
    const struct config_source *source;
    struct config *first; /* the config at the start, for settings that a reload cannot change */
    struct registry *registry;
    struct fleet *fleet;
    struct storage storage;
    struct doorbell *idle;
    struct snapshot *snapshot;
    struct ports ports;
    struct admin *admin;
    const struct port *admin_port;
    struct control_socket *control;
    struct worker **workers;
    size_t worker_count;
};

/*
 * Returns an exit status. daemon_fini must follow, even after a failure. `idle` is rung whenever
 * daemon_is_idle may have become true.
 */
int daemon_start(struct daemon *daemon, const struct config_source *source, struct doorbell *idle,
                 struct error *error);
void daemon_fini(struct daemon *daemon);

/* Applies all of the file, or changes nothing. */
bool daemon_reload(struct daemon *daemon, struct error *error);

/* Stops accepting, except on the admin listener, and closes each connection once it is idle. */
void daemon_drain(struct daemon *daemon);
bool daemon_is_idle(const struct daemon *daemon);

/* Returns once every worker has shown that it is alive. */
void daemon_ping(const struct daemon *daemon);
