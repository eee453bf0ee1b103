/* Samples the totals as each step begins. The traffic since then is the difference. */
#include "admin/recent.h"

#include "base/str.h"
#include "base/time.h"

#include <stdlib.h>

enum {
    SAMPLES = 60 / STEP_SECONDS + 1 /* a whole minute, and the step in progress */
};

/* The low bits of a total, which are enough for a difference over a minute. */
struct sample {
    uint32_t attempts, budget_stops, free_retries, fallbacks;
    uint32_t requests[REQUEST_OUTCOME_COUNT];
    uint32_t durations[DURATION_BUCKETS];
    uint32_t retries[TALLY_REASONS + 1];
};

/* Both are rings, indexed by step. */
struct recent {
    struct sample samples[SAMPLES];
    struct point points[RECENT_STEPS];
};

static void keep_low_bits(uint32_t *sample, const uint64_t *total, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        sample[i] = (uint32_t)total[i];
    }
}

static void subtract(uint64_t *gain, const uint64_t *total, const uint32_t *sample, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        gain[i] = (uint32_t)(total[i] - sample[i]);
    }
}

static void take_sample(struct sample *sample, const struct tally *total)
{
    keep_low_bits(&sample->attempts, &total->attempts, 1);
    keep_low_bits(&sample->budget_stops, &total->stops[STOP_BUDGET], 1);
    keep_low_bits(&sample->free_retries, &total->free_retries, 1);
    keep_low_bits(&sample->fallbacks, &total->fallbacks, 1);
    keep_low_bits(sample->requests, total->requests, COUNT_OF(sample->requests));
    keep_low_bits(sample->durations, total->durations, COUNT_OF(sample->durations));
    keep_low_bits(sample->retries, total->retries, COUNT_OF(sample->retries));
}

static struct tally gain_since(const struct sample *sample, const struct tally *total)
{
    struct tally gain = {0};
    subtract(&gain.attempts, &total->attempts, &sample->attempts, 1);
    subtract(&gain.stops[STOP_BUDGET], &total->stops[STOP_BUDGET], &sample->budget_stops, 1);
    subtract(&gain.free_retries, &total->free_retries, &sample->free_retries, 1);
    subtract(&gain.fallbacks, &total->fallbacks, &sample->fallbacks, 1);
    subtract(gain.requests, total->requests, sample->requests, COUNT_OF(gain.requests));
    subtract(gain.durations, total->durations, sample->durations, COUNT_OF(gain.durations));
    subtract(gain.retries, total->retries, sample->retries, COUNT_OF(gain.retries));
    memcpy(gain.reasons, total->reasons, sizeof(gain.reasons));
    memcpy(gain.longest_us, total->longest_us, sizeof(gain.longest_us));
    return gain;
}

struct recent *recent_new(const struct tally *total)
{
    struct recent *recent = calloc(1, sizeof(*recent));
    for (size_t i = 0; recent != NULL && i < SAMPLES; i++) {
        take_sample(&recent->samples[i], total);
    }
    return recent;
}

void recent_update(struct recent *recent, int64_t step, const struct tally *total)
{
    struct tally gain = gain_since(&recent->samples[step % SAMPLES], total);
    recent->points[step % RECENT_STEPS] = (struct point){
        .requests = (uint32_t)tally_requests(&gain),
        .attempts = (uint32_t)gain.attempts,
        .retries = (uint32_t)tally_retries(&gain),
        .success_after_retry = (uint32_t)gain.requests[REQUEST_SUCCESS_AFTER_RETRY],
        .failed = (uint32_t)tally_failed(&gain),
        .p99_us = (uint32_t)tally_p99_us(&gain),
    };
}

void recent_advance(struct recent *recent, int64_t ended, int64_t step, const struct tally *total)
{
    for (int64_t next = time_max(ended, step - RECENT_STEPS) + 1; next <= step; next++) {
        take_sample(&recent->samples[next % SAMPLES], total);
        recent->points[next % RECENT_STEPS] = (struct point){0};
    }
}

struct point recent_point(const struct recent *recent, int64_t step)
{
    return recent->points[step % RECENT_STEPS];
}

struct tally recent_minute(const struct recent *recent, int64_t step, const struct tally *total)
{
    if (recent == NULL) {
        return (struct tally){0};
    }
    /* The next slot of the ring holds its oldest sample. */
    return gain_since(&recent->samples[(step + 1) % SAMPLES], total);
}
