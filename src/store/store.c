/*
 * The store's thread. It takes all the jobs that are waiting and runs them in one transaction, so
 * the jobs that arrive during one sync share the next.
 */
#include "store/store.h"

#include "io/deadline.h"
#include "io/thread.h"
#include "observe/events.h"
#include "observe/log.h"
#include "observe/metrics.h"
#include "store/file.h"
#include "store/room.h"

#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#define UPKEEP_EVERY_US SECOND_US
#define PATIENCE_US (10 * SECOND_US)
#define LOG_EVERY_US (60 * SECOND_US)

enum {
    RECOVERED_ROOM = 64 * 1024 /* a store that was full is well again once it can take this */
};

struct store {
    char *path;
    int lock_fd;
    struct thread thread;
    struct doorbell doorbell;
    _Atomic(const char *) trouble;

    pthread_mutex_t lock;
    struct list queue;
    uint64_t group; /* numbers the jobs in the queue, which the thread will take together */
    bool closing;

    /* The thread's own. */
    struct task task;
    bool running;
    struct db db;
    int64_t upkeep_us; /* on the monotonic clock, like the next */
    int64_t logged_us;
    bool failing;
    bool owes_recovery; /* the log has told of the failure, and not yet of its end */
};

/* A store at its limit may fail and recover many times a second, so the log tells of only some. */
static void report(struct store *store, const char *trouble, int count)
{
    int64_t now_us = clock_read_us(CLOCK_MONOTONIC);
    bool repeated = atomic_exchange(&store->trouble, trouble) == trouble;
    store->failing = true;
    metric_add(METRIC_STORE_ERRORS, count);
    metric_set(METRIC_STORE_FAILING, 1);
    events_record(EVENT_STORE_FAILED, trouble);
    if (!repeated || now_us - store->logged_us >= LOG_EVERY_US) {
        store->logged_us = now_us;
        store->owes_recovery = true;
        LOG(LEVEL_ERROR, "store failed", LOG_TEXT("file", store->path), LOG_TEXT("cause", trouble));
    }
}

static void report_error(struct store *store)
{
    if (db_error_is_damage(&store->db)) {
        store->db.damage = TROUBLE_DAMAGED;
    }
    report(store, db_trouble(&store->db), 1);
}

static void report_recovery(struct store *store)
{
    store->failing = false;
    metric_set(METRIC_STORE_FAILING, 0);
    if (store->owes_recovery) {
        store->owes_recovery = false;
        LOG(LEVEL_INFO, "store recovered", LOG_TEXT("file", store->path));
    }
}

/* ---- Jobs ---- */

static struct store_job *job_at(struct list *node)
{
    return CONTAINER_OF(node, struct store_job, link);
}

static void finish(struct store *store, struct list *jobs, enum store_status status)
{
    pthread_mutex_lock(&store->lock);
    LIST_EACH (node, jobs) {
        struct store_job *job = job_at(node);
        atomic_store(&job->status, status);
        if (!job->abandoned) {
            list_remove(node);
            doorbell_ring(&job->doorbell);
        }
    }
    pthread_mutex_unlock(&store->lock);
    LIST_EACH (node, jobs) {
        list_remove(node);
        job_at(node)->free(job_at(node));
    }
}

static bool transact(struct store *store, struct list *jobs)
{
    struct db *db = &store->db;
    file_begin(db);
    for (struct list *node = jobs->next; node != jobs && !db_failed(db); node = node->next) {
        job_at(node)->run(job_at(node), db);
        db_reset(db);
    }
    if (!file_end(db, false)) {
        return false;
    }
    if (db->refusal) {
        report(store, db->refusal, db->refusals);
    }
    finish(store, jobs, STORE_DONE);
    return true;
}

/* The log may have run out of disk, in which case emptying it makes room. */
static bool transact_with_room(struct store *store, struct list *jobs)
{
    if (transact(store, jobs)) {
        return true;
    }
    if (!db_error_is_full_disk(&store->db)) {
        return false;
    }
    file_checkpoint(&store->db, true);
    return transact(store, jobs);
}

/* One job's error is not the others', so after a failure each has a transaction to itself. */
static void run_group(struct store *store, struct list *jobs)
{
    if (!store->db.sqlite) {
        metric_add(METRIC_STORE_ERRORS, 1);
        finish(store, jobs, STORE_FAILED);
        return;
    }
    if (transact(store, jobs)) {
        return;
    }
    LIST_EACH (node, jobs) {
        struct list alone;
        list_init(&alone);
        list_remove(node);
        list_append(&alone, node);
        /* Each would wait for the lock all over again. */
        if (store->db.error == SQLITE_BUSY || !transact_with_room(store, &alone)) {
            report_error(store);
            finish(store, &alone, STORE_FAILED);
        }
    }
}

/* ---- Upkeep ---- */

static void reopen(struct store *store)
{
    struct error error;
    if (!store->db.damage && file_open(&store->db, store->path, &error) != FILE_OPEN &&
        db_failed(&store->db)) {
        report_error(store);
    }
}

/* While the store is failing this always writes, to learn whether it can. */
static void sweep(struct store *store)
{
    struct db *db = &store->db;
    if (!db->damage && file_has_moved(db)) {
        db->damage = TROUBLE_MOVED;
        report(store, db->damage, 1);
    }
    file_begin(db);
    bool more = !db->damage && room_sweep(db);
    bool well = store->failing && room_is_left(db, RECOVERED_ROOM);
    int64_t used = file_used(db);
    if (!file_end(db, well)) {
        report_error(store);
        file_checkpoint(db, db_error_is_full_disk(db));
        return;
    }
    metric_set(METRIC_STORE_BYTES, used);
    if (well) {
        report_recovery(store);
    }
    if (more) {
        store->upkeep_us = 0;
    }
}

static void keep_up(struct store *store)
{
    store->upkeep_us = loop_now_us() + UPKEEP_EVERY_US;
    if (!store->db.sqlite) {
        reopen(store);
    }
    if (store->db.sqlite) {
        sweep(store);
    }
}

/* ---- The thread ---- */

static void work(struct task *task)
{
    struct store *store = CONTAINER_OF(task, struct store, task);
    struct list jobs;
    pthread_mutex_lock(&store->lock);
    list_insert_after(&store->queue, &jobs);
    list_remove(&store->queue);
    store->group++;
    store->running = !store->closing;
    pthread_mutex_unlock(&store->lock);
    if (!list_is_empty(&jobs)) {
        run_group(store, &jobs);
    }
    if (loop_now_us() >= store->upkeep_us) {
        keep_up(store);
    }
    if (store->db.sqlite) {
        file_checkpoint(&store->db, false);
    }
    task_wake_at(task, store->upkeep_us);
}

static bool prepare(struct thread *thread, struct error *error)
{
    (void)error;
    struct store *store = CONTAINER_OF(thread, struct store, thread);
    task_init(&store->task, work);
    doorbell_init(&store->doorbell, &store->task);
    task_wake(&store->task);
    return true;
}

static void serve(struct thread *thread)
{
    struct store *store = CONTAINER_OF(thread, struct store, thread);
    for (store->running = true; store->running;) {
        loop_turn();
    }
}

static void store_free(struct store *store)
{
    /* Closing any descriptor of the file drops SQLite's locks, so this one is closed last. */
    file_close(&store->db);
    if (store->lock_fd >= 0) {
        close(store->lock_fd);
    }
    thread_fini(&store->thread);
    pthread_mutex_destroy(&store->lock);
    free(store->path);
    free(store);
}

static bool start(struct store *store, const char *path, struct error *error)
{
    static const struct thread_role role = {"retryd-store", "the store", prepare, serve};
    store->lock_fd = file_lock(path, error);
    if (store->lock_fd < 0) {
        return false;
    }
    /* SQLite gives some relative names, such as :memory:, a meaning of its own. */
    store->path = realpath(path, NULL);
    if (!store->path) {
        return error_set(error, "out of memory");
    }
    enum file_status status = file_open(&store->db, store->path, error);
    if (status == FILE_UNUSABLE) {
        report_error(store);
    }
    return status != FILE_REFUSED && thread_start(&store->thread, &role, error);
}

struct store *store_open(const struct store_settings *settings, struct error *error)
{
    struct store *store = calloc(1, sizeof *store);
    if (!store) {
        error_set(error, "out of memory");
        return NULL;
    }
    pthread_mutex_init(&store->lock, NULL);
    list_init(&store->queue);
    /* A limit on the size of files is then a full disk, and not the end of the process. */
    signal(SIGXFSZ, SIG_IGN);
    sqlite3_config(SQLITE_CONFIG_MEMSTATUS, 0);
    store_configure(store, settings);
    if (!start(store, settings->path, error)) {
        store_free(store);
        return NULL;
    }
    return store;
}

void store_configure(struct store *store, const struct store_settings *settings)
{
    /* Taking `store` out of the config, like any change of its path, waits for a restart. */
    if (settings->path) {
        store->db.max_size = settings->max_size;
        metric_set(METRIC_STORE_MAX_BYTES, settings->max_size);
    }
}

void store_close(struct store *store)
{
    if (!store) {
        return;
    }
    pthread_mutex_lock(&store->lock);
    store->closing = true;
    pthread_mutex_unlock(&store->lock);
    doorbell_ring(&store->doorbell);
    thread_join(&store->thread);
    store_free(store);
}

void store_submit(struct store *store, struct store_job *job, struct task *task)
{
    job->store = store;
    job->abandoned = task == NULL;
    job->submitted_us = clock_read_us(CLOCK_MONOTONIC);
    atomic_store(&job->status, STORE_PENDING);
    doorbell_init(&job->doorbell, task);
    pthread_mutex_lock(&store->lock);
    bool first = list_is_empty(&store->queue);
    list_append(&store->queue, &job->link);
    job->group = store->group;
    pthread_mutex_unlock(&store->lock);
    if (first) {
        doorbell_ring(&store->doorbell);
    }
}

bool store_is_late(const struct store_job *job)
{
    return task_is_due(job->doorbell.task, job->submitted_us + PATIENCE_US);
}

enum store_status store_poll(struct store_job *job)
{
    struct store *store = job->store;
    if (store_status(job) != STORE_PENDING || !store_is_late(job)) {
        return store_status(job);
    }
    pthread_mutex_lock(&store->lock);
    bool queued = job->group == store->group;
    if (queued) {
        list_remove(&job->link);
        atomic_store(&job->status, STORE_FAILED);
    }
    pthread_mutex_unlock(&store->lock);
    if (queued) {
        store->trouble = TROUBLE_STALLED;
        metric_add(METRIC_STORE_ERRORS, 1);
        events_record(EVENT_STORE_FAILED, TROUBLE_STALLED);
    }
    return store_status(job);
}

void store_release(struct store_job *job)
{
    struct store *store = job->store;
    pthread_mutex_lock(&store->lock);
    bool ended = store_status(job) != STORE_PENDING;
    job->abandoned = true;
    pthread_mutex_unlock(&store->lock);
    if (ended) {
        doorbell_fini(&job->doorbell);
        job->free(job);
    }
}

const char *store_trouble(const struct store *store)
{
    const char *trouble = store->trouble;
    return trouble ? trouble : "out of memory";
}
