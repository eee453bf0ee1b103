/* Each reader's ring of finished requests, and which of them it wants. */
#include "trace/tail.h"

#include "trace/summary.h"

#include <stdlib.h>

struct tail {
    struct list link;
    struct doorbell doorbell;
    bool waiting; /* its reader has found the ring empty */
    uint64_t lost;
    size_t first, count;
    size_t bytes;
    struct timeline *ring[TAIL_QUEUE_SIZE];
    char upstream[]; /* empty for all */
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list tails = {&tails, &tails};
static atomic_int tail_count;

struct tail *tail_open(const char *upstream, struct task *reader)
{
    struct str name = upstream ? str_from(upstream) : STR("");
    struct tail *tail = calloc(1, sizeof *tail + name.len + 1);
    if (!tail) {
        return NULL;
    }
    str_put(tail->upstream, name);
    tail->waiting = true;
    doorbell_init(&tail->doorbell, reader);
    pthread_mutex_lock(&lock);
    list_append(&tails, &tail->link);
    tail_count++;
    pthread_mutex_unlock(&lock);
    return tail;
}

static struct timeline *take(struct tail *tail)
{
    struct timeline *timeline = NULL;
    pthread_mutex_lock(&lock);
    tail->waiting = tail->count == 0;
    if (tail->count > 0) {
        timeline = tail->ring[tail->first];
        tail->first = (tail->first + 1) % TAIL_QUEUE_SIZE;
        tail->count--;
        tail->bytes -= timeline->size;
    }
    pthread_mutex_unlock(&lock);
    return timeline;
}

void tail_close(struct tail *tail)
{
    if (!tail) {
        return;
    }
    pthread_mutex_lock(&lock);
    list_remove(&tail->link);
    tail_count--;
    pthread_mutex_unlock(&lock);
    for (struct timeline *timeline; (timeline = take(tail)) != NULL;) {
        timeline_release(timeline);
    }
    doorbell_fini(&tail->doorbell);
    free(tail);
}

json_t *tail_read(struct tail *tail)
{
    for (struct timeline *timeline; (timeline = take(tail)) != NULL;) {
        json_t *summary = summary_of(timeline);
        timeline_release(timeline);
        if (summary) {
            return summary;
        }
        pthread_mutex_lock(&lock);
        tail->lost++;
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

uint64_t tail_take_lost(struct tail *tail)
{
    pthread_mutex_lock(&lock);
    uint64_t lost = tail->lost;
    tail->lost = 0;
    pthread_mutex_unlock(&lock);
    return lost;
}

bool tail_is_open(void)
{
    return atomic_load_explicit(&tail_count, memory_order_relaxed) > 0;
}

/* An unlisted upstream is "scheme://host:port", and its host, with or without port, will do. */
static bool names(const char *wanted, const char *upstream)
{
    const char *slashes = strstr(upstream, "://");
    bool same = strcmp(wanted, upstream) == 0;
    if (same || !slashes) {
        return same;
    }
    const char *host = slashes + strlen("://");
    struct str bare = {host, (size_t)(strrchr(host, ':') - host)};
    return strcmp(wanted, host) == 0 || str_equal_nocase(str_from(wanted), bare);
}

static bool wants(const struct tail *tail, const struct timeline *timeline)
{
    const char *wanted = tail->upstream;
    bool found = wanted[0] == '\0' || names(wanted, timeline->ending.upstream) ||
                 (timeline->fallback_from && names(wanted, timeline->fallback_from));
    LIST_EACH (node, &timeline->attempts) {
        found = found || names(wanted, timeline_attempt_at(node)->upstream);
    }
    return found;
}

static void put(struct tail *tail, struct timeline *timeline)
{
    if (tail->count == TAIL_QUEUE_SIZE || tail->bytes + timeline->size > TAIL_QUEUE_BYTES) {
        tail->lost++;
        return;
    }
    tail->ring[(tail->first + tail->count++) % TAIL_QUEUE_SIZE] = timeline_hold(timeline);
    tail->bytes += timeline->size;
    if (tail->waiting) {
        tail->waiting = false;
        doorbell_ring(&tail->doorbell);
    }
}

void tail_offer(struct timeline *timeline)
{
    if (!tail_is_open()) {
        return;
    }
    pthread_mutex_lock(&lock);
    LIST_EACH (node, &tails) {
        struct tail *tail = CONTAINER_OF(node, struct tail, link);
        if (wants(tail, timeline)) {
            put(tail, timeline);
        }
    }
    pthread_mutex_unlock(&lock);
}
