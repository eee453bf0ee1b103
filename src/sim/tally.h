/* Counts what happens in one run, in all and period by period, in memory of a fixed size. */
#pragma once

#include "sim/world.h"

enum {
    TALLY_MAX_PERIODS = 256,
    TALLY_LATENCY_BUCKETS = 4096,
};

/* Requests count in the period in which they began, and all else when it happens. */
struct period {
    int64_t begin_us, end_us;
    int64_t requests, successes, successes_after_retry;
    int64_t served;   /* successes that ended in the period */
    int64_t attempts; /* that reached the upstream */
    double peak_attempt_rate, peak_retry_rate;
    int64_t longest_us;
    uint32_t latencies[TALLY_LATENCY_BUCKETS];
};

/* Of the requests that began during the trouble. */
struct outcomes {
    int64_t requests, successes, prompt;
};

struct tally {
    const struct world *world;
    int64_t window_us; /* a rate is measured over one window; a period is a whole number of them */
    int64_t window_end_us;
    int64_t window_attempts, window_retries;
    int64_t trouble_requests, trouble_attempts;
    struct outcomes outcomes[AUDIENCE_BYSTANDER + 1];
    int64_t settled_successes; /* in the trouble's second half, bystanders aside */
    int64_t last_bad_start_us; /* of a patient client's failed or slow request; -1 for none */
    int64_t last_success_us;
    int current;
    int period_count; /* periods[period_count] takes what happens after the last request began */
    struct period periods[TALLY_MAX_PERIODS + 1];
};

/* The figures of a run, or of one period. NAN where there is nothing to measure. */
struct figures {
    double success_pct;
    double success_after_retry_pct;
    double amplification;
    double trouble_load;
    double retry_storm_rps;
    double server_load_pct;
    double p99_latency_ms;
    double recovery_ms; /* INFINITY: not within the run */
    double trouble_success_pct;
    double prompt_pct;
    double goodput_pct;
    double bystander_success_pct;
};

enum ending {
    ENDING_FAILURE,
    ENDING_SUCCESS,
    ENDING_SUCCESS_AFTER_RETRY,
};

/* `world` outlives the tally. Release it with free(). NULL when memory is short. */
struct tally *tally_new(const struct world *world);

/* Call it whenever the clock has moved, before counting anything. */
void tally_advance(struct tally *tally, int64_t now_us);

/* Returns the period to give to tally_end. */
int tally_begin(struct tally *tally, int64_t now_us);
void tally_end(struct tally *tally, int period, enum audience audience, enum ending ending,
               int64_t start_us, int64_t now_us);
void tally_attempt(struct tally *tally, int64_t now_us);
void tally_retry(struct tally *tally);

struct figures tally_figures(const struct tally *tally);
struct figures tally_period_figures(const struct tally *tally, int period);
