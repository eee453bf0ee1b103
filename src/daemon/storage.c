/* Starts and stops the store and the outbox together. */
#include "daemon/storage.h"

#include "io/fd_budget.h"
#include "outbox/commands.h"
#include "proxy/target.h"

bool storage_open(struct storage *storage, const struct config *config, struct doorbell *idle,
                  struct error *error)
{
    storage->store = store_open(&config->store, error);
    if (storage->store) {
        storage->outbox = outbox_start(storage->store, config, &target_router, idle, error);
    }
    if (!storage->outbox) {
        storage_close(storage);
    }
    return storage->outbox != NULL;
}

void storage_close(struct storage *storage)
{
    outbox_stop(storage->outbox);
    store_close(storage->store);
    outbox_free(storage->outbox);
    *storage = (struct storage){0};
}

void storage_serve(struct storage *storage, struct snapshot *snapshot)
{
    if (storage->store) {
        store_configure(storage->store, &snapshot->config->store);
        outbox_configure(storage->outbox, snapshot_hold(snapshot), snapshot->config);
    }
}

void storage_drain(struct storage *storage)
{
    if (storage->outbox) {
        outbox_drain(storage->outbox);
    }
}

bool storage_is_idle(const struct storage *storage)
{
    return !storage->outbox || outbox_is_idle(storage->outbox);
}

int storage_descriptors(const struct storage *storage)
{
    return storage->outbox ? outbox_descriptors(fd_budget_process_limit()) : 0;
}

struct output *storage_command(void *storage, const json_t *request, struct task *task,
                               struct error *error)
{
    return outbox_command(((struct storage *)storage)->outbox, request, task, error);
}
