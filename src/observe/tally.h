/* What is counted for each upstream: requests by outcome and duration, attempts, and stops. */
#pragma once

#include "http/grpc.h"
#include "observe/causes.h"

enum request_outcome {
    REQUEST_SUCCESS,
    REQUEST_SUCCESS_AFTER_RETRY,
    REQUEST_FAILURE,
    REQUEST_REJECTED,
    REQUEST_CANCELLED,
    REQUEST_OUTCOME_COUNT,
};

const char *request_outcome_name(enum request_outcome outcome);

enum {
    DURATION_BUCKETS = 17,
    TALLY_REASONS = 12,
};

/* The longest duration in each bucket but the last, which has no bound. */
extern const int64_t duration_bounds_us[DURATION_BUCKETS - 1];

/*
 * One upstream's counters over some time; all zeros is a fresh one. The upstream's own, which its
 * lock covers, run since the admin listener last collected them.
 */
struct tally {
    uint64_t attempts;
    uint64_t requests[REQUEST_OUTCOME_COUNT];
    uint64_t ended_attempts; /* those of `requests`, without the ones still under way */
    uint64_t gave_up;        /* the cancelled requests whose client had waited in vain */
    uint64_t duration_sum_us;
    uint64_t durations[DURATION_BUCKETS];
    uint32_t longest_us[DURATION_BUCKETS];   /* in each bucket, up to about an hour */
    struct causes causes;                    /* of the requests that tally_failed counts */
    int64_t first_failed_us, last_failed_us; /* 0 while none has */
    uint64_t success_run;                    /* since the latest that failed */
    int64_t last_success_us;                 /* 0 while there is none */
    uint64_t failure_run;                    /* since then */
    int64_t hedge_after_us; /* how long the latest request that could be hedged had, or 0 */
    uint64_t hedges;
    uint64_t resends;
    uint64_t free_retries; /* those of `retries` that waited in the hold and cost no token */
    uint64_t fallbacks;
    uint64_t served_beside_breaker; /* successes while a route or a caller was shut out */
    uint64_t stops[STOP_COUNT];
    /* The first outcomes that were retried, then zeros. Any further kinds share the last count. */
    uint16_t reasons[TALLY_REASONS];
    uint64_t retries[TALLY_REASONS + 1];
    uint64_t *grpc_calls; /* a count for each status, or NULL until there is a gRPC call */
};

void tally_fini(struct tally *tally);

bool tally_is_empty(const struct tally *tally);
uint64_t tally_requests(const struct tally *tally);
uint64_t tally_failed(const struct tally *tally); /* also those rejected or given up on */
uint64_t tally_retries(const struct tally *tally);

/* The longest duration in the bucket of the 99th percentile, so one that happened; or 0. */
int64_t tally_p99_us(const struct tally *tally);

/* Adds all of `part` to `sum`. */
void tally_merge(struct tally *sum, const struct tally *part);

void tally_request(struct tally *tally, enum request_outcome outcome, int64_t duration_us);

/* Goes with each request that tally_failed counts. It fills in the cause's count and time. */
void tally_cause(struct tally *tally, struct cause cause, int64_t now_us);

/* Goes with each request that succeeded. */
static inline void tally_success(struct tally *tally, int64_t now_us)
{
    tally->last_success_us = now_us;
    tally->success_run++;
    tally->failure_run = 0;
}

void tally_grpc_call(struct tally *tally, enum grpc_code code);
void tally_attempt(struct tally *tally);
void tally_hedge(struct tally *tally);

/* Counts a request that is sent again because its pooled connection was stale. */
void tally_resend(struct tally *tally);

/* `outcome` is a member of an outcome_set. */
void tally_retry(struct tally *tally, int outcome);

/* Also adds it to the process's list of latest stops. `grpc` may be GRPC_NO_CODE. */
void tally_stop(struct tally *tally, const char *upstream, enum stop stop, int status,
                enum grpc_code grpc);

/* Keeps the counts of an unlisted upstream that is being forgotten, for tally_take_retired. */
void tally_retire(const struct tally *tally);
struct tally tally_take_retired(void);
