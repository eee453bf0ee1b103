/* Counts into a tally, adds tallies up, and keeps those of upstreams that have been forgotten. */
#include "observe/tally.h"

#include "base/str.h"
#include "base/time.h"
#include "observe/stops.h"

#include <pthread.h>
#include <stdlib.h>

static pthread_mutex_t retired_lock = PTHREAD_MUTEX_INITIALIZER;
static struct tally retired;

const int64_t duration_bounds_us[DURATION_BUCKETS - 1] = {
    1000,   2500,    5000,    10000,   25000,    50000,    100000,   250000,
    500000, 1000000, 2500000, 5000000, 10000000, 30000000, 60000000, 180000000,
};

const char *request_outcome_name(enum request_outcome outcome)
{
    static const char *const names[REQUEST_OUTCOME_COUNT] = {
        [REQUEST_SUCCESS] = "success",     [REQUEST_SUCCESS_AFTER_RETRY] = "success_after_retry",
        [REQUEST_FAILURE] = "failure",     [REQUEST_REJECTED] = "rejected",
        [REQUEST_CANCELLED] = "cancelled",
    };
    return names[outcome];
}

static uint64_t counts_sum(const uint64_t *counts, size_t length)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < length; i++) {
        sum += counts[i];
    }
    return sum;
}

static void counts_merge(uint64_t *sum, const uint64_t *part, size_t length)
{
    for (size_t i = 0; i < length; i++) {
        sum[i] += part[i];
    }
}

int64_t tally_p99_us(const struct tally *tally)
{
    uint64_t slower = counts_sum(tally->durations, DURATION_BUCKETS) / 100;
    for (size_t i = DURATION_BUCKETS; i-- > 0;) {
        if (tally->durations[i] > slower) {
            return tally->longest_us[i];
        }
        slower -= tally->durations[i];
    }
    return 0;
}

static void note_longest(struct tally *tally, size_t bucket, int64_t duration_us)
{
    if (duration_us > tally->longest_us[bucket]) {
        tally->longest_us[bucket] = (uint32_t)time_min(duration_us, UINT32_MAX);
    }
}

void tally_request(struct tally *tally, enum request_outcome outcome, int64_t duration_us)
{
    size_t bucket = 0;
    while (bucket < COUNT_OF(duration_bounds_us) && duration_us > duration_bounds_us[bucket]) {
        bucket++;
    }
    tally->requests[outcome]++;
    tally->durations[bucket]++;
    note_longest(tally, bucket, duration_us);
    tally->duration_sum_us += (uint64_t)duration_us;
}

void tally_cause(struct tally *tally, struct cause cause, int64_t now_us)
{
    cause.count = 1;
    cause.last_us = now_us;
    causes_add(&tally->causes, cause);
    tally->first_failed_us = tally->first_failed_us != 0 ? tally->first_failed_us : now_us;
    tally->last_failed_us = now_us;
    tally->success_run = 0;
    tally->failure_run++;
}

/* Without the memory, the calls are still counted as requests. */
static bool make_grpc_counts(struct tally *tally)
{
    if (tally->grpc_calls == NULL) {
        tally->grpc_calls = calloc(GRPC_CODE_COUNT, sizeof(*tally->grpc_calls));
    }
    return tally->grpc_calls != NULL;
}

void tally_grpc_call(struct tally *tally, enum grpc_code code)
{
    if (make_grpc_counts(tally)) {
        tally->grpc_calls[code]++;
    }
}

void tally_attempt(struct tally *tally)
{
    tally->attempts++;
}

void tally_hedge(struct tally *tally)
{
    tally->hedges++;
}

void tally_resend(struct tally *tally)
{
    tally->resends++;
}

static uint64_t *retries_for(struct tally *tally, int outcome)
{
    for (size_t i = 0; outcome != 0 && i < TALLY_REASONS; i++) {
        if (tally->reasons[i] == outcome || tally->reasons[i] == 0) {
            tally->reasons[i] = (uint16_t)outcome;
            return &tally->retries[i];
        }
    }
    return &tally->retries[TALLY_REASONS];
}

void tally_retry(struct tally *tally, int outcome)
{
    *retries_for(tally, outcome) += 1;
}

void tally_stop(struct tally *tally, const char *upstream, enum stop stop, int status,
                enum grpc_code grpc)
{
    tally->stops[stop]++;
    stops_record(upstream, stop, status, grpc, time(NULL));
}

/* Whatever is left out here is only ever counted together with a request or a retry. */
bool tally_is_empty(const struct tally *tally)
{
    uint64_t counts = tally_requests(tally) + tally_retries(tally) + tally->attempts +
                      tally->hedges + tally->resends + tally->fallbacks +
                      tally->served_beside_breaker + counts_sum(tally->stops, STOP_COUNT);
    return counts == 0 && tally->grpc_calls == NULL;
}

uint64_t tally_requests(const struct tally *tally)
{
    return counts_sum(tally->requests, COUNT_OF(tally->requests));
}

uint64_t tally_failed(const struct tally *tally)
{
    return tally->requests[REQUEST_FAILURE] + tally->requests[REQUEST_REJECTED] + tally->gave_up;
}

uint64_t tally_retries(const struct tally *tally)
{
    return counts_sum(tally->retries, COUNT_OF(tally->retries));
}

static void merge_failures(struct tally *sum, const struct tally *part)
{
    causes_merge(&sum->causes, &part->causes);
    if (part->last_failed_us != 0) {
        sum->first_failed_us =
            sum->first_failed_us != 0 ? sum->first_failed_us : part->first_failed_us;
        sum->last_failed_us = time_max(sum->last_failed_us, part->last_failed_us);
        sum->success_run = 0;
    }
    if (part->last_success_us != 0) {
        sum->last_success_us = time_max(sum->last_success_us, part->last_success_us);
        sum->failure_run = 0;
    }
    sum->success_run += part->success_run;
    sum->failure_run += part->failure_run;
}

void tally_merge(struct tally *sum, const struct tally *part)
{
    merge_failures(sum, part);
    sum->hedge_after_us = part->hedge_after_us != 0 ? part->hedge_after_us : sum->hedge_after_us;
    sum->attempts += part->attempts;
    sum->ended_attempts += part->ended_attempts;
    sum->gave_up += part->gave_up;
    sum->hedges += part->hedges;
    sum->resends += part->resends;
    sum->free_retries += part->free_retries;
    sum->fallbacks += part->fallbacks;
    sum->served_beside_breaker += part->served_beside_breaker;
    sum->duration_sum_us += part->duration_sum_us;
    counts_merge(sum->requests, part->requests, COUNT_OF(sum->requests));
    counts_merge(sum->durations, part->durations, COUNT_OF(sum->durations));
    for (size_t i = 0; i < DURATION_BUCKETS; i++) {
        note_longest(sum, i, part->longest_us[i]);
    }
    counts_merge(sum->stops, part->stops, COUNT_OF(sum->stops));
    for (size_t i = 0; i < TALLY_REASONS; i++) {
        *retries_for(sum, part->reasons[i]) += part->retries[i];
    }
    sum->retries[TALLY_REASONS] += part->retries[TALLY_REASONS];
    if (part->grpc_calls != NULL && make_grpc_counts(sum)) {
        counts_merge(sum->grpc_calls, part->grpc_calls, GRPC_CODE_COUNT);
    }
}

void tally_fini(struct tally *tally)
{
    free(tally->grpc_calls);
}

void tally_retire(const struct tally *tally)
{
    pthread_mutex_lock(&retired_lock);
    tally_merge(&retired, tally);
    pthread_mutex_unlock(&retired_lock);
}

struct tally tally_take_retired(void)
{
    pthread_mutex_lock(&retired_lock);
    struct tally taken = retired;
    retired = (struct tally){0};
    pthread_mutex_unlock(&retired_lock);
    return taken;
}
