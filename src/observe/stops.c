/* The latest stops of the process. */
#include "observe/stops.h"

#include <math.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

/* After this many quiet seconds, the same stop is a new incident with a count of its own. */
enum {
    INCIDENT_GAP = 60
};

#define HALF_LIFE_SECONDS 300.0

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct stop_entry latest[STOPS_KEPT]; /* newest first */
static size_t latest_count;

double trouble_weight(uint64_t requests, int64_t seconds_ago)
{
    return (double)requests * exp2((double)-seconds_ago / HALF_LIFE_SECONDS);
}

/* Among equals, the oldest. */
static size_t find_lightest(time_t now)
{
    size_t lightest = 0;
    double least = INFINITY;
    for (size_t i = 0; i < latest_count; i++) {
        double weight = trouble_weight(latest[i].count, now - latest[i].last);
        if (weight <= least) {
            least = weight;
            lightest = i;
        }
    }
    return lightest;
}

/* Returns a copy of the entry. `index` gets the slot that it frees on moving to the front. */
static struct stop_entry find_or_add(const char *upstream, enum stop stop, time_t now,
                                     size_t *index)
{
    for (*index = 0; *index < latest_count; ++*index) {
        const struct stop_entry *entry = &latest[*index];
        if (entry->stop == stop && now - entry->last <= INCIDENT_GAP &&
            strncmp(entry->upstream, upstream, STOP_UPSTREAM_SIZE - 1) == 0) {
            return *entry;
        }
    }
    *index = latest_count < STOPS_KEPT ? latest_count++ : find_lightest(now);
    struct stop_entry entry = {.stop = stop, .first = now};
    snprintf(entry.upstream, sizeof(entry.upstream), "%s", upstream);
    return entry;
}

void stops_record(const char *upstream, enum stop stop, int status, enum grpc_code grpc, time_t now)
{
    size_t index = 0;
    pthread_mutex_lock(&lock);
    struct stop_entry entry = find_or_add(upstream, stop, now, &index);
    entry.status = status;
    entry.grpc = grpc;
    entry.last = now;
    entry.count++;
    memmove(latest + 1, latest, index * sizeof(latest[0]));
    latest[0] = entry;
    pthread_mutex_unlock(&lock);
}

size_t stops_read(struct stop_entry entries[STOPS_KEPT])
{
    pthread_mutex_lock(&lock);
    size_t count = latest_count;
    memcpy(entries, latest, count * sizeof(latest[0]));
    pthread_mutex_unlock(&lock);
    return count;
}
