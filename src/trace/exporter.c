/* The queue of timelines, and the thread that posts them in batches, one batch at a time. */
#include "trace/exporter.h"

#include "io/deadline.h"
#include "io/thread.h"
#include "observe/log.h"
#include "observe/metrics.h"
#include "trace/otlp.h"
#include "trace/post.h"

#include <sys/param.h>

enum {
    QUEUE_BYTES = 8 * 1024 * 1024,
    BATCH_SPANS = 512,
    BATCH_BYTES = 256 * 1024, /* of timelines, whose JSON is a few times as long */
};

#define GATHER_US SECOND_US
#define FLUSH_US (2 * SECOND_US)
#define REPORT_EVERY_US (60 * SECOND_US)

/* What other threads hand to the exporter's. */
static struct {
    pthread_mutex_t lock;
    struct list timelines;
    size_t bytes;
    int64_t spans;
    int64_t overflow;            /* spans that found no room */
    struct collector *collector; /* one to switch to */
    bool stop;
    struct doorbell *doorbell; /* NULL unless the thread is listening */
} inbox = {.lock = PTHREAD_MUTEX_INITIALIZER, .timelines = {&inbox.timelines, &inbox.timelines}};

static _Atomic double share = -1;

/* The main thread's. */
static struct collector *prepared;
static struct thread thread;

/* The exporter's thread's. */
struct exporter {
    struct task task;
    struct doorbell doorbell;
    struct call_context calls; /* set up by the first post, and by the next should that fail */
    struct collector *collector;
    struct post *post;
    int64_t post_spans;
    int64_t stop_by_us; /* NEVER_US until it is told to stop */
    bool done;

    int64_t unreported; /* dropped spans that the log has yet to tell of */
    int64_t report_at_us;
    struct error cause; /* of the latest */
};

/* ---- The queue ---- */

static struct timeline *timeline_at(struct list *node)
{
    return CONTAINER_OF(node, struct timeline, queued);
}

/* With the lock held. */
static void ring(void)
{
    if (inbox.doorbell) {
        doorbell_ring(inbox.doorbell);
    }
}

static bool has_full_batch(void)
{
    return inbox.spans >= BATCH_SPANS || inbox.bytes >= BATCH_BYTES;
}

double exporter_share(void)
{
    return atomic_load_explicit(&share, memory_order_relaxed);
}

void exporter_offer(struct timeline *timeline)
{
    pthread_mutex_lock(&inbox.lock);
    bool was_empty = inbox.spans == 0;
    bool was_full = has_full_batch();
    bool had_room = inbox.overflow == 0;
    if (inbox.bytes + timeline->size > QUEUE_BYTES) {
        inbox.overflow += timeline_span_count(timeline);
    } else {
        list_append(&inbox.timelines, &timeline_hold(timeline)->queued);
        inbox.bytes += timeline->size;
        inbox.spans += timeline_span_count(timeline);
    }
    if (was_empty || has_full_batch() != was_full || (had_room && inbox.overflow > 0)) {
        ring();
    }
    pthread_mutex_unlock(&inbox.lock);
}

/* Moves a batch that is full or has waited, or with `at_once` any, and returns its spans. */
static int64_t take_batch(struct list *batch, struct task *task, bool at_once)
{
    int64_t spans = 0;
    size_t bytes = 0;
    list_init(batch);
    pthread_mutex_lock(&inbox.lock);
    bool due = inbox.spans > 0 &&
               (at_once || has_full_batch() ||
                task_is_due(task, timeline_at(inbox.timelines.next)->end_us + GATHER_US));
    while (due && spans < inbox.spans && spans < BATCH_SPANS && bytes < BATCH_BYTES) {
        struct timeline *timeline = timeline_at(inbox.timelines.next);
        list_remove(&timeline->queued);
        list_append(batch, &timeline->queued);
        spans += timeline_span_count(timeline);
        bytes += timeline->size;
    }
    inbox.spans -= spans;
    inbox.bytes -= bytes;
    pthread_mutex_unlock(&inbox.lock);
    return spans;
}

static void release_batch(struct list *batch)
{
    LIST_EACH (node, batch) {
        timeline_release(timeline_at(node));
    }
}

/* ---- Spans that are lost ---- */

static void drop(struct exporter *exporter, int64_t spans, const char *cause)
{
    if (spans > 0) {
        metric_add(METRIC_SPANS_DROPPED, spans);
        exporter->unreported += spans;
        error_set(&exporter->cause, "%s", cause);
    }
}

/* A collector that is away for a day gets a line a minute. */
static void report_drops(struct exporter *exporter)
{
    if (exporter->unreported > 0 &&
        (exporter->done || task_is_due(&exporter->task, exporter->report_at_us))) {
        LOG(LEVEL_WARN, "spans dropped", LOG_NUMBER("spans", exporter->unreported),
            LOG_TEXT("cause", exporter->cause.text));
        exporter->unreported = 0;
        exporter->report_at_us = loop_now_us() + REPORT_EVERY_US;
    }
}

/* ---- The thread ---- */

static void switch_collector(struct exporter *exporter, struct collector *collector)
{
    collector_free(exporter->collector);
    exporter->collector = collector;
    if (exporter->calls.resolver) {
        call_context_set_name_servers(&exporter->calls, &collector->name_servers);
    }
}

static void read_inbox(struct exporter *exporter)
{
    struct collector *collector = NULL;
    pthread_mutex_lock(&inbox.lock);
    drop(exporter, inbox.overflow, "the queue is full, since the collector is away or too slow");
    inbox.overflow = 0;
    if (inbox.stop) {
        exporter->stop_by_us = time_min(exporter->stop_by_us, loop_now_us() + FLUSH_US);
    }
    if (!exporter->post) {
        collector = inbox.collector;
        inbox.collector = NULL;
    }
    pthread_mutex_unlock(&inbox.lock);
    if (collector) {
        switch_collector(exporter, collector);
    }
}

static bool is_stopping(const struct exporter *exporter)
{
    return exporter->stop_by_us != NEVER_US;
}

static void start_post(struct exporter *exporter, const struct list *batch, int64_t spans)
{
    struct call_context *calls = &exporter->calls;
    struct error error = {"out of memory"};
    bool ready =
        calls->resolver || call_context_init(calls, &exporter->collector->name_servers, &error);
    struct buffer *body = ready ? otlp_encode(batch, exporter->collector->service_name) : NULL;
    exporter->post = body ? post_start(exporter->collector, calls, &exporter->task, body) : NULL;
    exporter->post_spans = spans;
    if (!exporter->post) {
        drop(exporter, spans, error.text);
        task_yield(&exporter->task);
    }
}

static void end_post(struct exporter *exporter, const char *cause)
{
    struct post *post = exporter->post;
    int64_t spans = exporter->post_spans;
    struct str reply = {post->reply, post->reply_length};
    int64_t rejected = cause ? spans : otlp_rejected(reply);
    int64_t lost = MIN(rejected, spans);
    metric_add(METRIC_SPANS_EXPORTED, spans - lost);
    drop(exporter, lost, cause ? cause : "the collector rejected them");
    /* An exit waits for a collector that takes spans, and for no other. */
    if (cause && is_stopping(exporter)) {
        exporter->stop_by_us = loop_now_us();
    }
    post_free(post);
    exporter->post = NULL;
    task_wake(&exporter->task);
}

static void tend_post(struct exporter *exporter, bool late)
{
    if (is_stopping(exporter)) {
        post_hurry(exporter->post);
    }
    if (post_poll(exporter->post)) {
        end_post(exporter, exporter->post->cause);
    } else if (late) {
        end_post(exporter, "the collector did not answer before retryd exited");
    }
}

static void tend_queue(struct exporter *exporter, bool late)
{
    struct list batch;
    int64_t spans = take_batch(&batch, &exporter->task, is_stopping(exporter));
    if (spans == 0) {
        exporter->done = is_stopping(exporter);
    } else if (late) {
        drop(exporter, spans, "the collector did not take them before retryd exited");
        task_wake(&exporter->task);
    } else {
        start_post(exporter, &batch, spans);
    }
    release_batch(&batch);
}

static void run(struct task *task)
{
    struct exporter *exporter = CONTAINER_OF(task, struct exporter, task);
    read_inbox(exporter);
    bool late = is_stopping(exporter) && task_is_due(task, exporter->stop_by_us);
    if (exporter->post) {
        tend_post(exporter, late);
    } else if (exporter->collector) {
        tend_queue(exporter, late);
    } else {
        exporter->done = is_stopping(exporter);
    }
    report_drops(exporter);
}

static void listen_with(struct doorbell *doorbell)
{
    pthread_mutex_lock(&inbox.lock);
    inbox.doorbell = doorbell;
    pthread_mutex_unlock(&inbox.lock);
}

static void serve(struct thread *self)
{
    (void)self;
    /* A batch is kept for its retries in memory, whatever room the users' own bodies have left. */
    struct exporter exporter = {
        .calls.process = {.max_head = 64L * 1024, .replay_memory = INT64_MAX / 2},
        .stop_by_us = NEVER_US,
    };
    task_init(&exporter.task, run);
    doorbell_init(&exporter.doorbell, &exporter.task);
    listen_with(&exporter.doorbell);
    task_wake(&exporter.task);
    while (!exporter.done) {
        loop_turn();
    }
    listen_with(NULL);
    doorbell_fini(&exporter.doorbell);
    task_fini(&exporter.task);
    call_context_fini(&exporter.calls);
    collector_free(exporter.collector);
}

/* ---- The main thread's side ---- */

bool exporter_prepare(const struct config *config, struct error *error)
{
    static const struct thread_role role = {"retryd-trace", "tracing", .serve = serve};
    collector_free(prepared);
    prepared = NULL;
    if (!tracing_is_on(&config->tracing)) {
        return true;
    }
    prepared = collector_new(config, error);
    return prepared && (thread.loop || thread_start(&thread, &role, error));
}

void exporter_activate(void)
{
    struct collector *unused = NULL;
    double next_share = prepared ? prepared->share : -1;
    if (prepared) {
        pthread_mutex_lock(&inbox.lock);
        unused = inbox.collector;
        inbox.collector = prepared;
        ring();
        pthread_mutex_unlock(&inbox.lock);
    }
    share = next_share;
    prepared = NULL;
    collector_free(unused);
}

void exporter_stop(void)
{
    share = -1;
    collector_free(prepared);
    prepared = NULL;
    if (!thread.loop) {
        return;
    }
    pthread_mutex_lock(&inbox.lock);
    inbox.stop = true;
    ring();
    pthread_mutex_unlock(&inbox.lock);
    thread_join(&thread);
    thread_fini(&thread);
}
