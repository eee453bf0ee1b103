/* Starts a thread in its loop, and tells the caller whether it could get ready. */
#include "io/thread.h"

#include "io/buffer.h"

#include <errno.h>
#include <semaphore.h>
#include <unistd.h>

/* Lives on thread_start's stack, until the thread posts `done`. */
struct launch {
    struct thread *thread;
    const struct thread_role *role;
    struct error *error;
    sem_t done;
    bool ready;
};

static void *run(void *context)
{
    struct launch *launch = context;
    struct thread *thread = launch->thread;
    struct thread_role role = *launch->role;
    pthread_setname_np(pthread_self(), role.name);
    loop_enter(thread->loop);
    bool ready = launch->ready = !role.prepare || role.prepare(thread, launch->error);
    sem_post(&launch->done);
    if (ready) {
        role.serve(thread);
    }
    buffer_free_spares();
    return NULL;
}

bool thread_start(struct thread *thread, const struct thread_role *role, struct error *error)
{
    struct launch launch = {.thread = thread, .role = role, .error = error};
    sem_init(&launch.done, 0, 0);
    thread->loop = loop_new();
    if (!thread->loop || pthread_create(&thread->id, NULL, run, &launch) != 0) {
        error_set(error, "cannot start %s: out of threads, descriptors or memory", role->noun);
    } else {
        (void)TEMP_FAILURE_RETRY(sem_wait(&launch.done));
        if (!launch.ready) {
            thread_join(thread);
        }
    }
    sem_destroy(&launch.done);
    if (!launch.ready) {
        thread_fini(thread);
    }
    return launch.ready;
}

void thread_join(struct thread *thread)
{
    pthread_join(thread->id, NULL);
}

void thread_fini(struct thread *thread)
{
    loop_free(thread->loop);
    thread->loop = NULL;
}
