/* A lock is a queue of tickets, of which the first holds it. It exists only while it is held. */
#include "proxy/lock.h"

#include "base/table.h"

#include <pthread.h>
#include <stdlib.h>

struct lock {
    struct table_entry entry;
    struct list tickets;
    int count;
    char name[];
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table locks;

static struct lock *find_or_add(struct str name)
{
    struct table_entry *entry = table_find(&locks, name);
    if (entry) {
        return CONTAINER_OF(entry, struct lock, entry);
    }
    struct lock *lock = calloc(1, sizeof *lock + name.len);
    if (!lock) {
        return NULL;
    }
    list_init(&lock->tickets);
    str_put(lock->name, name);
    if (!table_insert(&locks, &lock->entry, (struct str){lock->name, name.len})) {
        free(lock);
        return NULL;
    }
    return lock;
}

enum lock_status lock_take(struct ticket *ticket, struct str name, struct task *task)
{
    pthread_mutex_lock(&mutex);
    struct lock *lock = find_or_add(name);
    enum lock_status status = lock ? LOCK_CROWDED : LOCK_NO_MEMORY;
    if (lock && lock->count <= LOCK_MAX_WAITERS) {
        ticket->lock = lock;
        doorbell_init(&ticket->doorbell, task);
        list_append(&lock->tickets, &ticket->link);
        status = lock->count++ == 0 ? LOCK_HELD : LOCK_QUEUED;
    }
    pthread_mutex_unlock(&mutex);
    return status;
}

bool lock_is_held(const struct ticket *ticket)
{
    pthread_mutex_lock(&mutex);
    bool held = ticket->lock && ticket->lock->tickets.next == &ticket->link;
    pthread_mutex_unlock(&mutex);
    return held;
}

void lock_leave(struct ticket *ticket)
{
    struct lock *lock = ticket->lock;
    if (!lock) {
        return;
    }
    pthread_mutex_lock(&mutex);
    list_remove(&ticket->link);
    if (--lock->count > 0) {
        doorbell_ring(&CONTAINER_OF(lock->tickets.next, struct ticket, link)->doorbell);
    } else {
        table_remove(&locks, &lock->entry);
        free(lock);
    }
    if (locks.count == 0) {
        table_fini(&locks);
    }
    pthread_mutex_unlock(&mutex);
    doorbell_fini(&ticket->doorbell);
    ticket->lock = NULL;
}
