/* Samples the totals as each step begins. The traffic since then is the difference. */
#include "admin/recent.h"

#include "base/str.h"
#include "base/time.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    SAMPLES = 60 / STEP_SECONDS + 1 /* a whole minute, and the step in progress */
};

/* The low bits of a total, which are enough for a difference over a minute. */
struct sample {
    uint32_t attempts, ended_attempts, gave_up, hedges, budget_stops, free_retries, fallbacks;
    uint32_t requests[REQUEST_OUTCOME_COUNT];
    uint32_t durations[DURATION_BUCKETS];
    uint32_t retries[TALLY_REASONS + 1];
};

/* What a step has seen that no difference of totals can tell. */
struct marks {
    uint32_t longest_us[DURATION_BUCKETS];
    struct causes causes;
};

/* All are rings, indexed by step. */
struct recent {
    struct sample samples[SAMPLES];
    struct marks marks[SAMPLES];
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
    keep_low_bits(&sample->ended_attempts, &total->ended_attempts, 1);
    keep_low_bits(&sample->gave_up, &total->gave_up, 1);
    keep_low_bits(&sample->hedges, &total->hedges, 1);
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
    subtract(&gain.ended_attempts, &total->ended_attempts, &sample->ended_attempts, 1);
    subtract(&gain.gave_up, &total->gave_up, &sample->gave_up, 1);
    subtract(&gain.hedges, &total->hedges, &sample->hedges, 1);
    subtract(&gain.stops[STOP_BUDGET], &total->stops[STOP_BUDGET], &sample->budget_stops, 1);
    subtract(&gain.free_retries, &total->free_retries, &sample->free_retries, 1);
    subtract(&gain.fallbacks, &total->fallbacks, &sample->fallbacks, 1);
    subtract(gain.requests, total->requests, sample->requests, COUNT_OF(gain.requests));
    subtract(gain.durations, total->durations, sample->durations, COUNT_OF(gain.durations));
    subtract(gain.retries, total->retries, sample->retries, COUNT_OF(gain.retries));
    memcpy(gain.reasons, total->reasons, sizeof(gain.reasons));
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

static void keep_longest(uint32_t *longest_us, const uint32_t *other_us)
{
    for (size_t i = 0; i < DURATION_BUCKETS; i++) {
        longest_us[i] = MAX(longest_us[i], other_us[i]);
    }
}

void recent_update(struct recent *recent, int64_t step, const struct tally *total,
                   const struct tally *latest)
{
    struct marks *marks = &recent->marks[step % SAMPLES];
    keep_longest(marks->longest_us, latest->longest_us);
    causes_merge(&marks->causes, &latest->causes);
    struct tally gain = gain_since(&recent->samples[step % SAMPLES], total);
    keep_longest(gain.longest_us, marks->longest_us);
    recent->points[step % RECENT_STEPS] = (struct point){
        .requests = (uint32_t)tally_requests(&gain),
        .attempts = (uint32_t)gain.ended_attempts,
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
        recent->marks[next % SAMPLES] = (struct marks){0};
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
    struct tally minute = gain_since(&recent->samples[(step + 1) % SAMPLES], total);
    for (int64_t next = step + 1; next <= step + SAMPLES; next++) {
        keep_longest(minute.longest_us, recent->marks[next % SAMPLES].longest_us);
        causes_merge(&minute.causes, &recent->marks[next % SAMPLES].causes);
    }
    return minute;
}

double recent_worst_share(const struct recent *recent, int64_t step)
{
    double worst = 0;
    for (int64_t past = time_max(step - SAMPLES + 1, 0); recent != NULL && past <= step; past++) {
        struct point point = recent_point(recent, past);
        worst = MAX(worst, (double)point.failed / (point.requests + 1.0));
    }
    return worst;
}
