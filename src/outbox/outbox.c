/*
 * The outbox's thread. Its scheduler keeps one round at a time with the store, and starts the tries
 * that each brings back. It touches the round and its list of tries only between rounds.
 */
#include "outbox/outbox.h"

#include "io/deadline.h"
#include "io/fd_budget.h"
#include "io/thread.h"
#include "observe/log.h"
#include "observe/metrics.h"
#include "outbox/round.h"

#include <stdlib.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <unistd.h>

#define DRAIN_US (5 * SECOND_US)
#define AFTER_FAILURE_US SECOND_US
#define CROWDED_PATIENCE_US (10 * SECOND_US)

enum {
    MIN_TRIES = 4,
    KEPT_DESCRIPTORS = 16, /* for the store's files, two loops and the name servers */
    NICENESS = 5,
};

enum phase {
    OUTBOX_RUNNING,
    OUTBOX_DRAINING,
    OUTBOX_STOPPING,
};

struct outbox {
    struct store *store;
    struct thread thread;
    struct doorbell doorbell;
    struct doorbell *idle_bell;
    atomic_bool wanted; /* something has asked for a round */
    atomic_bool idle;
    _Atomic enum phase phase;

    /* What the main thread hands over. */
    pthread_mutex_t lock;
    void *next_snapshot;
    const struct config *next_config;

    /* The thread's own. */
    struct task scheduler;
    struct call_context calls;
    struct round round;
    int max_tries;
    bool running;
    bool in_round;
    int64_t next_round_us;
    int64_t paused_until_us; /* after a round that failed */
    int64_t drain_ends_us;
};

static int tries_for(int descriptor_limit)
{
    return MAX(MIN(descriptor_limit / 16, MAX_TRIES), MIN_TRIES);
}

/* Each try has a connection, and as many again may be idle. */
int outbox_descriptors(int limit)
{
    return 2 * tries_for(limit) + KEPT_DESCRIPTORS;
}

/* ---- After a round ---- */

static void publish(const struct round *round)
{
    metric_set(METRIC_OUTBOX_PENDING, round->pending);
    metric_set(METRIC_OUTBOX_OLDEST, round->oldest_us / SECOND_US);
    metric_set(METRIC_OUTBOX_DISABLED_ENDPOINTS, round->disabled);
    metric_add(METRIC_OUTBOX_DELIVERED, round->delivered);
    metric_add(METRIC_OUTBOX_FAILED, round->failed_count);
    for (int i = 0; i < round->failed_count; i++) {
        char id[DELIVERY_ID_SIZE];
        LOG(LEVEL_WARN, "delivery failed",
            LOG_STR("delivery", delivery_id_format(round->failed[i].id, id)),
            LOG_TEXT("cause", round->failed[i].cause));
    }
}

static void forget_settled(struct delivery_try *try)
{
    if (try->disabled) {
        LOG(LEVEL_WARN, "endpoint disabled", LOG_TEXT("upstream", try->upstream),
            LOG_TEXT("delivery", try->stored.id_text),
            LOG_TEXT("cause", try->outcome.verdict == TRY_GONE
                                  ? "it answered 410"
                                  : "it has failed for disable_after"));
    }
    try_free(try);
}

static void on_round_done(struct outbox *outbox)
{
    struct round *round = &outbox->round;
    publish(round);
    LIST_EACH (node, &round->tries) {
        struct delivery_try *try = try_at(node);
        if (try->settling) {
            forget_settled(try);
        } else if (try->dropped) {
            try_cancel(try);
        }
    }
    LIST_EACH (node, &round->picked) {
        list_remove(node);
        list_append(&round->tries, node);
        try_start(try_at(node), &outbox->calls, outbox->store, &outbox->scheduler);
    }
    round->review_from = round->review_next;
    round->first = false;
    round->unreadable = 0;
    round->drops_done = round->drops_seen;
    outbox->next_round_us = round->next_us;
}

/* Outcomes wait in memory, and nothing new is sent, until the store can record them. */
static void on_round_failed(struct outbox *outbox)
{
    struct round *round = &outbox->round;
    round_discard(round);
    round->unreadable = round->reading;
    outbox->next_round_us = 0;
    outbox->paused_until_us = loop_now_us() + AFTER_FAILURE_US;
    outbox->running = outbox->phase != OUTBOX_STOPPING;
}

/* False while the round is still with the store. */
static bool collect_round(struct outbox *outbox)
{
    enum store_status status = store_status(&outbox->round.job);
    if (status == STORE_PENDING) {
        return false;
    }
    store_release(&outbox->round.job);
    outbox->in_round = false;
    if (status == STORE_DONE) {
        on_round_done(outbox);
    } else {
        on_round_failed(outbox);
    }
    return true;
}

/* ---- Before a round ---- */

static void release_snapshot(const struct outbox *outbox, void *snapshot)
{
    if (snapshot) {
        outbox->round.routes.router->release(snapshot);
    }
}

static void take_config(struct outbox *outbox)
{
    pthread_mutex_lock(&outbox->lock);
    void *snapshot = outbox->next_snapshot;
    const struct config *config = outbox->next_config;
    outbox->next_snapshot = NULL;
    pthread_mutex_unlock(&outbox->lock);
    if (!snapshot) {
        return;
    }
    release_snapshot(outbox, outbox->round.routes.snapshot);
    outbox->round.routes.snapshot = snapshot;
    outbox->round.review_from = 1;
    outbox->next_round_us = 0;
    outbox->calls.process = config->process;
    call_context_set_name_servers(&outbox->calls, &config->dns_servers);
}

/* Marks the tries that the next round is to record. False when there is none. */
static bool gather_ended(struct outbox *outbox, bool cutting)
{
    bool any = false;
    LIST_EACH (node, &outbox->round.tries) {
        struct delivery_try *try = try_at(node);
        if (cutting) {
            try_cancel(try);
        }
        any |= try->settling = try->ended;
    }
    return any;
}

/* The round is part of the outbox, and is submitted again and again. */
static void leave_round_be(struct store_job *job)
{
    (void)job;
}

static void submit_round(struct outbox *outbox, int room)
{
    atomic_store(&outbox->wanted, false);
    outbox->round.room = room;
    outbox->in_round = true;
    store_submit(outbox->store, &outbox->round.job, &outbox->scheduler);
}

/*
 * Enough endpoints that begin to hang at once can take every place. Their tries are then cut, so
 * that they are found to be down, and their probes leave room for the others.
 */
static void make_way(struct outbox *outbox)
{
    LIST_EACH (node, &outbox->round.tries) {
        struct delivery_try *try = try_at(node);
        if (try->ended || !task_is_due(&outbox->scheduler, try->started_us + CROWDED_PATIENCE_US)) {
            return;
        }
        if (!try->answered_us) {
            try_time_out(try);
            return;
        }
    }
}

static void carry_on(struct outbox *outbox)
{
    struct task *task = &outbox->scheduler;
    if (outbox->calls.pool.idle_count > (size_t)outbox->max_tries) {
        pool_close_idle(&outbox->calls.pool);
    }
    if (outbox->round.running >= outbox->max_tries) {
        make_way(outbox);
    }
    if (outbox->round.routes.snapshot && task_is_due(task, outbox->paused_until_us) &&
        (gather_ended(outbox, false) || outbox->wanted ||
         task_is_due(task, outbox->next_round_us))) {
        submit_round(outbox, outbox->max_tries);
    }
}

static void wind_down(struct outbox *outbox, bool stopping)
{
    struct task *task = &outbox->scheduler;
    outbox->drain_ends_us = time_min(outbox->drain_ends_us, loop_now_us() + DRAIN_US);
    bool over = stopping || task_is_due(task, outbox->drain_ends_us);
    if (gather_ended(outbox, over) && (stopping || task_is_due(task, outbox->paused_until_us))) {
        submit_round(outbox, 0);
    } else if (stopping) {
        outbox->running = false;
    } else if ((over || list_is_empty(&outbox->round.tries)) &&
               !atomic_exchange(&outbox->idle, true)) {
        doorbell_ring(outbox->idle_bell);
    }
}

static void schedule(struct task *task)
{
    struct outbox *outbox = CONTAINER_OF(task, struct outbox, scheduler);
    if ((outbox->in_round && !collect_round(outbox)) || !outbox->running) {
        return;
    }
    take_config(outbox);
    enum phase phase = outbox->phase;
    if (phase == OUTBOX_RUNNING) {
        carry_on(outbox);
    } else {
        wind_down(outbox, phase == OUTBOX_STOPPING);
    }
}

/* ---- The thread ---- */

static bool prepare(struct thread *thread, struct error *error)
{
    struct outbox *outbox = CONTAINER_OF(thread, struct outbox, thread);
    /* On Linux this moves only the calling thread, which the workers then go before. */
    setpriority(PRIO_PROCESS, 0, getpriority(PRIO_PROCESS, 0) + NICENESS);
    if (!call_context_init(&outbox->calls, &outbox->next_config->dns_servers, error)) {
        return false;
    }
    task_init(&outbox->scheduler, schedule);
    doorbell_init(&outbox->doorbell, &outbox->scheduler);
    outbox->round.rng.state = rng_next(loop_rng());
    return true;
}

static void serve(struct thread *thread)
{
    struct outbox *outbox = CONTAINER_OF(thread, struct outbox, thread);
    outbox->running = true;
    while (outbox->running) {
        loop_turn();
    }
    LIST_EACH (node, &outbox->round.tries) {
        try_cancel(try_at(node));
        try_free(try_at(node));
    }
    call_context_fini(&outbox->calls);
}

struct outbox *outbox_start(struct store *store, const struct config *config,
                            const struct outbox_router *router, struct doorbell *idle,
                            struct error *error)
{
    static const struct thread_role role = {"retryd-outbox", "the outbox", prepare, serve};
    struct outbox *outbox = calloc(1, sizeof *outbox);
    if (!outbox) {
        error_set(error, "out of memory");
        return NULL;
    }
    outbox->max_tries = tries_for(fd_budget_process_limit());
    outbox->store = store;
    outbox->idle_bell = idle;
    outbox->next_config = config;
    outbox->drain_ends_us = NEVER_US;
    outbox->round.job = (struct store_job){.run = round_run, .free = leave_round_be};
    outbox->round.routes.router = router;
    outbox->round.first = true;
    list_init(&outbox->round.tries);
    list_init(&outbox->round.picked);
    pthread_mutex_init(&outbox->lock, NULL);
    if (!thread_start(&outbox->thread, &role, error)) {
        outbox_free(outbox);
        return NULL;
    }
    return outbox;
}

void outbox_configure(struct outbox *outbox, void *snapshot, const struct config *config)
{
    pthread_mutex_lock(&outbox->lock);
    void *unused = outbox->next_snapshot;
    outbox->next_snapshot = snapshot;
    outbox->next_config = config;
    pthread_mutex_unlock(&outbox->lock);
    release_snapshot(outbox, unused);
    doorbell_ring(&outbox->doorbell);
}

void outbox_drain(struct outbox *outbox)
{
    outbox->phase = OUTBOX_DRAINING;
    doorbell_ring(&outbox->doorbell);
}

bool outbox_is_idle(const struct outbox *outbox)
{
    return outbox->idle;
}

void outbox_stop(struct outbox *outbox)
{
    if (outbox) {
        outbox->phase = OUTBOX_STOPPING;
        doorbell_ring(&outbox->doorbell);
        thread_join(&outbox->thread);
        release_snapshot(outbox, outbox->next_snapshot);
        release_snapshot(outbox, outbox->round.routes.snapshot);
    }
}

void outbox_free(struct outbox *outbox)
{
    if (outbox) {
        thread_fini(&outbox->thread);
        pthread_mutex_destroy(&outbox->lock);
        free(outbox);
    }
}

struct store *outbox_store(const struct outbox *outbox)
{
    return outbox->store;
}

void outbox_wake(struct outbox *outbox)
{
    if (!atomic_exchange(&outbox->wanted, true)) {
        doorbell_ring(&outbox->doorbell);
    }
}

void outbox_on_drop(struct outbox *outbox)
{
    outbox->round.drops++;
    outbox_wake(outbox);
}
