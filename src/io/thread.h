/* A thread that has an event loop of its own. */
#pragma once

#include "base/error.h"
#include "io/loop.h"

#include <pthread.h>

/* Lies inside its owner, which the functions below find with CONTAINER_OF. */
struct thread {
    pthread_t id;
    struct loop *loop; /* NULL unless it has been started */
};

/* Both functions run on the new thread, inside its loop. */
struct thread_role {
    const char *name; /* as ps shows it, in at most 15 bytes */
    const char *noun; /* for an error: "cannot start NOUN" */
    /* May be NULL. If it fails, it sets the error and leaves nothing to free; the thread ends. */
    bool (*prepare)(struct thread *thread, struct error *error);
    /* Turns the loop until its owner tells it to stop, and undoes what `prepare` did. */
    void (*serve)(struct thread *thread);
};

/* Returns once `prepare` has. After a failure there is no thread to join. */
bool thread_start(struct thread *thread, const struct thread_role *role, struct error *error);

/* Waits for `serve` to return. The loop stays, so its doorbells can still be rung, to no effect. */
void thread_join(struct thread *thread);

/* Frees the loop of a thread that has been joined. Harmless on one that never started. */
void thread_fini(struct thread *thread);
