/* Named locks that the tasks of all workers take in turn, without blocking their loops. */
#pragma once

#include "base/str.h"
#include "io/loop.h"

enum {
    LOCK_MAX_WAITERS = 1024
};

/* One task's place at one lock. All zeros has none. */
struct ticket {
    struct lock *lock;
    struct list link;
    struct doorbell doorbell;
};

enum lock_status {
    LOCK_HELD,
    LOCK_QUEUED, /* the task is woken when its turn has come */
    LOCK_CROWDED,
    LOCK_NO_MEMORY,
};

/* After the last two results the ticket has no place. */
enum lock_status lock_take(struct ticket *ticket, struct str name, struct task *task);
bool lock_is_held(const struct ticket *ticket);

/* Releases the lock, or leaves its queue. Harmless on a ticket that has no place. */
void lock_leave(struct ticket *ticket);
