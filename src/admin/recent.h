/*
 * The last five minutes of one upstream, in steps of five seconds.
 *
 * Thousands of upstreams may each have this, so it keeps only what /status shows, in 32 bits, and
 * does not grow with the tally. Steps are numbered from the start of the history.
 */
#pragma once

#include "observe/tally.h"

enum {
    STEP_SECONDS = 5,
    RECENT_STEPS = 60,
};

/* What a graph shows of one step. An attempt counts in the step in which its request ended. */
struct point {
    uint32_t requests, attempts, retries, success_after_retry, failed;
    uint32_t p99_us;
};

struct recent;

/* Starts with no traffic, at the upstream's present total. Release it with free(). */
struct recent *recent_new(const struct tally *total);

/* Puts all that `total` has gained since `step` began into that step. `latest` is its last gain. */
void recent_update(struct recent *recent, int64_t step, const struct tally *total,
                   const struct tally *latest);

/* Begins the steps after `ended`, up to and including `step`. */
void recent_advance(struct recent *recent, int64_t ended, int64_t step, const struct tally *total);

/* `step` is one of the last RECENT_STEPS. */
struct point recent_point(const struct recent *recent, int64_t step);

/*
 * What /status shows of `step` and the minute before it, and their budget stops. All other counts
 * are zero, as all are when `recent` is NULL.
 */
struct tally recent_minute(const struct recent *recent, int64_t step, const struct tally *total);

/* The share that failed in that minute's worst step, taking it to have had one more success. */
double recent_worst_share(const struct recent *recent, int64_t step);
