/* A worker's thread, and the jobs that the main thread has it do. */
#include "daemon/worker.h"

#include "base/recycle.h"
#include "daemon/listener.h"
#include "io/thread.h"
#include "proxy/exchange.h"
#include "proxy/gathering.h"
#include "proxy/opening.h"

#include <semaphore.h>
#include <stdlib.h>

struct worker {
    struct worker_setup setup;
    struct thread thread;
    struct proxy proxy;
    struct list listeners;
    struct table by_port; /* the listeners that are not draining */
    struct fd_budget budget;
    struct task relief;
    struct task sweep;
    atomic_bool idle;
    bool running;

    /* The job that the main thread waits for, with its arguments and result. */
    struct task answer;
    struct doorbell asked;
    sem_t answered;
    bool (*job)(struct worker *worker);
    struct snapshot *snapshot;
    int descriptors;
    struct error *error;
    bool succeeded;
};

static struct listener *listener_at(struct list *node)
{
    return CONTAINER_OF(node, struct listener, link);
}

static void sweep(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, sweep);
    LIST_EACH (node, &worker->listeners) {
        struct listener *listener = listener_at(node);
        if (!listener->port) {
            listener_sweep(listener);
        }
    }
    if (list_is_empty(&worker->listeners)) {
        atomic_store(&worker->idle, true);
        doorbell_ring(worker->setup.idle);
    }
}

/* Idle upstream connections give way to clients, and leave the other workers their shares. */
static void on_descriptor_taken(struct fd_budget *budget)
{
    struct worker *worker = CONTAINER_OF(budget, struct worker, budget);
    int slack = fd_budget_margin(budget->size) / 2;
    if ((int)worker->proxy.calls.pool.idle_count > fd_budget_left(budget) + slack) {
        pool_close_idle(&worker->proxy.calls.pool);
    }
}

/* Closes what is idle, for as long as clients wait for descriptors. */
static void relieve(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, relief);
    pool_close_idle(&worker->proxy.calls.pool);
    LIST_EACH (node, &worker->listeners) {
        listener_shed_idle(listener_at(node));
    }
    if (!list_is_empty(&worker->budget.waiters)) {
        fd_budget_note_crowd(&worker->budget);
    }
}

static struct str port_key(const struct port *const *port)
{
    return (struct str){(const char *)port, sizeof(void *)};
}

static bool job_prepare(struct worker *worker)
{
    LIST_EACH (node, &worker->setup.ports->all) {
        const struct port *port = port_at(node);
        if (table_find(&worker->by_port, port_key(&port))) {
            continue;
        }
        struct listener *listener = listener_new(port, &worker->proxy, &worker->budget);
        if (!listener) {
            return error_set(worker->error, "out of memory");
        }
        if (!table_insert(&worker->by_port, &listener->by_port, port_key(&listener->port))) {
            listener_free(listener);
            return error_set(worker->error, "out of memory");
        }
        list_append(&worker->listeners, &listener->link);
    }
    return true;
}

static bool job_serve(struct worker *worker)
{
    struct snapshot *snapshot = worker->snapshot;
    worker->budget.size = worker->descriptors;
    worker->proxy.store = worker->setup.storage->store;
    worker->proxy.outbox = worker->setup.storage->outbox;
    LIST_EACH (node, &worker->listeners) {
        struct listener *listener = listener_at(node);
        const struct port *port = listener->port;
        if (port && snapshot && port->config && port->config != &snapshot->config->admin) {
            listener_open(listener, snapshot, worker->setup.mode);
        } else if (port) {
            table_remove(&worker->by_port, &listener->by_port);
            listener_drain(listener, &worker->sweep);
        }
    }
    if (snapshot) {
        proxy_configure(&worker->proxy, snapshot->config);
    }
    return true;
}

static bool job_ping(struct worker *worker)
{
    return worker->running;
}

static bool job_stop(struct worker *worker)
{
    worker->running = false;
    return true;
}

static void answer(struct task *task)
{
    struct worker *worker = CONTAINER_OF(task, struct worker, answer);
    worker->succeeded = worker->job(worker);
    sem_post(&worker->answered);
}

static bool call(struct worker *worker, bool (*job)(struct worker *))
{
    worker->job = job;
    doorbell_ring(&worker->asked);
    while (sem_wait(&worker->answered) != 0) {
        /* Interrupted. */
    }
    return worker->succeeded;
}

static bool prepare(struct thread *thread, struct error *error)
{
    struct worker *worker = CONTAINER_OF(thread, struct worker, thread);
    if (!proxy_init(&worker->proxy, worker->setup.config, worker->setup.fleet, error)) {
        proxy_fini(&worker->proxy);
        return false;
    }
    task_init(&worker->sweep, sweep);
    task_init(&worker->relief, relieve);
    fd_budget_init(&worker->budget, &worker->relief, on_descriptor_taken);
    task_init(&worker->answer, answer);
    doorbell_init(&worker->asked, &worker->answer);
    worker->proxy.budget = &worker->budget;
    return true;
}

static void serve(struct thread *thread)
{
    struct worker *worker = CONTAINER_OF(thread, struct worker, thread);
    recycle_start();
    for (worker->running = true; worker->running;) {
        loop_turn();
    }
    exchange_cancel_all(&worker->proxy);
    gathering_cancel_all(&worker->proxy);
    opening_cancel_all(&worker->proxy);
    proxy_fini(&worker->proxy);
    LIST_EACH (node, &worker->listeners) {
        listener_free(listener_at(node));
    }
    table_fini(&worker->by_port);
    task_fini(&worker->relief);
    recycle_stop();
}

static void worker_free(struct worker *worker)
{
    thread_fini(&worker->thread);
    sem_destroy(&worker->answered);
    free(worker);
}

struct worker *worker_start(const struct worker_setup *setup, struct error *error)
{
    static const struct thread_role role = {"retryd-worker", "a worker", prepare, serve};
    struct worker *worker = calloc(1, sizeof *worker);
    if (!worker) {
        error_set(error, "out of memory");
        return NULL;
    }
    worker->setup = *setup;
    list_init(&worker->listeners);
    sem_init(&worker->answered, 0, 0);
    if (!thread_start(&worker->thread, &role, error)) {
        worker_free(worker);
        return NULL;
    }
    return worker;
}

void worker_stop(struct worker *worker)
{
    call(worker, job_stop);
    thread_join(&worker->thread);
    worker_free(worker);
}

bool worker_prepare(struct worker *worker, struct error *error)
{
    worker->error = error;
    return call(worker, job_prepare);
}

void worker_serve(struct worker *worker, struct snapshot *snapshot, int descriptors)
{
    worker->snapshot = snapshot;
    worker->descriptors = descriptors;
    call(worker, job_serve);
}

void worker_ping(struct worker *worker)
{
    call(worker, job_ping);
}

bool worker_is_idle(const struct worker *worker)
{
    return atomic_load(&worker->idle);
}
