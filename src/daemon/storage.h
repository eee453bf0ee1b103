/* The store and its outbox. They start with the first config that names a store, and then stay. */
#pragma once

#include "io/command.h"
#include "outbox/outbox.h"
#include "proxy/snapshot.h"

/* Both are NULL without a store, and the calls below then do nothing. */
struct storage {
    struct store *store;
    struct outbox *outbox;
};

/* After a failure nothing is open. `idle` is rung when the outbox has drained. */
bool storage_open(struct storage *storage, const struct config *config, struct doorbell *idle,
                  struct error *error);

/* After the workers and the control socket have gone. */
void storage_close(struct storage *storage);

void storage_serve(struct storage *storage, struct snapshot *snapshot);
void storage_drain(struct storage *storage);
bool storage_is_idle(const struct storage *storage);

/* How many descriptors it may use. */
int storage_descriptors(const struct storage *storage);

/* A command_start for `retryd outbox`, whose context is a struct storage. */
struct output *storage_command(void *storage, const json_t *request, struct task *task,
                               struct error *error);
