/*
 * The outbox delivers stored requests. It has a thread and a loop of its own, at a lower priority
 * than the workers, and holds in memory only the tries that are under way.
 */
#pragma once

#include "outbox/router.h"
#include "store/store.h"

struct outbox;

/* Sends nothing until it is configured. `idle` is rung when a drain has ended. */
struct outbox *outbox_start(struct store *store, const struct config *config,
                            const struct outbox_router *router, struct doorbell *idle,
                            struct error *error);

/* At the start and after each reload. Takes over a hold on `snapshot`, which has `config`. */
void outbox_configure(struct outbox *outbox, void *snapshot, const struct config *config);

/* Starts no more tries, and gives those under way a few seconds. Submissions are still stored. */
void outbox_drain(struct outbox *outbox);
bool outbox_is_idle(const struct outbox *outbox);

/* After the workers have stopped, and before store_close. Takes NULL. */
void outbox_stop(struct outbox *outbox);

/* After store_close, since a job that was abandoned may still wake it. Takes NULL. */
void outbox_free(struct outbox *outbox);

/* How many descriptors it may use, out of a process's `limit`. */
int outbox_descriptors(int limit);

struct store *outbox_store(const struct outbox *outbox);

/* From any thread: something in the store may have become due. */
void outbox_wake(struct outbox *outbox);

/* The same, from a job that has dropped a delivery, whose try is to be cut. */
void outbox_on_drop(struct outbox *outbox);
