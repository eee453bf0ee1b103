/*
 * The store is one SQLite file, and one thread that does all the work on it. Jobs that arrive
 * together share a transaction and its sync, and none is reported done before that sync.
 */
#pragma once

#include "base/error.h"
#include "config/config.h"
#include "io/loop.h"
#include "store/db.h"

#include <stdatomic.h>

struct store;

enum store_status {
    STORE_PENDING, /* the job's task will be woken */
    STORE_DONE,    /* all that it wrote or read is on disk */
    STORE_FAILED,  /* it was undone, and the log says why */
};

/* It is part of a larger object on the heap, which holds the job's input and its result. */
struct store_job {
    /*
     * On the store's thread, in the order of submission. When a transaction fails its jobs run
     * again, each alone, so this starts by clearing whatever result an earlier run left.
     */
    void (*run)(struct store_job *job, struct db *db);
    /* Frees the larger object, on any thread. */
    void (*free)(struct store_job *job);

    /* The store's own. */
    struct store *store;
    struct list link;
    struct doorbell doorbell;
    _Atomic enum store_status status;
    bool abandoned;
    int64_t submitted_us;
    uint64_t group;
};

/*
 * NULL when the file cannot be opened, is another daemon's or another program's, or has a newer
 * format. A damaged file or a full disk gives a store all the same, whose jobs fail.
 */
struct store *store_open(const struct store_settings *settings, struct error *error);

/* After a reload. Only max_size can change. */
void store_configure(struct store *store, const struct store_settings *settings);

/* Runs the jobs that are left, all of which have been released. Takes NULL. */
void store_close(struct store *store);

/*
 * The caller has set `run` and `free`, and touches nothing that `run` does until the job has ended.
 * `task` is on the calling thread's loop. With NULL, nobody waits and the store frees the job. A
 * job is submitted again only after store_release, with a `free` that leaves it be.
 */
void store_submit(struct store *store, struct store_job *job, struct task *task);

static inline enum store_status store_status(const struct store_job *job)
{
    return atomic_load(&job->status);
}

/* Whether a job has waited for longer than a client should. If not, its task will run by then. */
bool store_is_late(const struct store_job *job);

/*
 * As store_status, for a job that keeps a client waiting: one that is late and has not begun fails
 * unrun. One that has begun stays pending, since only the disk can tell what became of it.
 */
enum store_status store_poll(struct store_job *job);

/* Frees a job that has ended. One that has not still runs, wakes nobody, and is then freed. */
void store_release(struct store_job *job);

/* Why the store last failed or refused, in a constant phrase. */
const char *store_trouble(const struct store *store);
