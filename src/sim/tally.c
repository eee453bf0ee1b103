/* Periods, peak rates and latency histograms, and the figures that follow from them. */
#include "sim/tally.h"

#include <stdlib.h>

enum {
    HERD_WINDOW_US = 10 * MILLISECOND_US,
    HERD_PERIODS_PER_E_FOLD = 18,
    STEADY_WINDOW_US = 500 * MILLISECOND_US,
    STEADY_PERIODS = 120,
    HEALTHY_LATENCY_US = SECOND_US,
    MANTISSA_BITS = 7, /* latencies are kept to within 1% */
};

/* A herd is over in a second or in minutes, so its periods grow with time. */
static int64_t period_length_us(const struct tally *tally, int64_t begin_us)
{
    const struct world *world = tally->world;
    int64_t least_us = world->scenario == SCENARIO_HERD ? begin_us / HERD_PERIODS_PER_E_FOLD
                                                        : world->duration_us / STEADY_PERIODS;
    return time_max(1, (least_us + tally->window_us - 1) / tally->window_us) * tally->window_us;
}

struct tally *tally_new(const struct world *world)
{
    struct tally *tally = calloc(1, sizeof(*tally));
    if (tally == NULL) {
        return NULL;
    }
    tally->world = world;
    tally->window_us = world->scenario == SCENARIO_HERD ? HERD_WINDOW_US : STEADY_WINDOW_US;
    tally->last_bad_start_us = -1;
    int64_t edge_us = 0;
    while (edge_us < world->duration_us && tally->period_count < TALLY_MAX_PERIODS) {
        struct period *period = &tally->periods[tally->period_count++];
        period->begin_us = edge_us;
        edge_us += period_length_us(tally, edge_us);
        period->end_us = edge_us;
    }
    tally->periods[tally->period_count].end_us = NEVER_US;
    return tally;
}

void tally_advance(struct tally *tally, int64_t now_us)
{
    if (now_us < tally->window_end_us) {
        return;
    }
    struct period *period = &tally->periods[tally->current];
    double window = seconds_from_us(tally->window_us);
    period->peak_attempt_rate =
        fmax(period->peak_attempt_rate, (double)tally->window_attempts / window);
    period->peak_retry_rate = fmax(period->peak_retry_rate, (double)tally->window_retries / window);
    tally->window_attempts = tally->window_retries = 0;
    tally->window_end_us = (now_us / tally->window_us + 1) * tally->window_us;
    while (tally->current < tally->period_count &&
           now_us >= tally->periods[tally->current].end_us) {
        tally->current++;
    }
}

int tally_begin(struct tally *tally, int64_t now_us)
{
    tally->periods[tally->current].requests++;
    tally->trouble_requests += world_in_trouble(tally->world, now_us);
    return tally->current;
}

/* The buckets are laid out like a floating-point number: an exponent, then the leading bits. */
static int latency_bucket(int64_t latency_us)
{
    int shift = 63 - __builtin_clzll((uint64_t)latency_us | 1 << MANTISSA_BITS) - MANTISSA_BITS;
    return (shift << MANTISSA_BITS) + (int)(latency_us >> shift);
}

static int64_t bucket_top_us(int bucket)
{
    int shift = bucket < 1 << MANTISSA_BITS ? 0 : (bucket >> MANTISSA_BITS) - 1;
    return ((int64_t)(bucket - (shift << MANTISSA_BITS) + 1) << shift) - 1;
}

static void count_outcome(struct tally *tally, enum audience audience, bool succeeded,
                          int64_t start_us, int64_t latency_us)
{
    const struct world *world = tally->world;
    bool prompt = succeeded && latency_us <= time_max(HEALTHY_LATENCY_US, 2 * world->latency_us);
    if (!prompt && audience == AUDIENCE_PATIENT) {
        tally->last_bad_start_us = time_max(tally->last_bad_start_us, start_us);
    }
    if (world_in_trouble(world, start_us)) {
        struct outcomes *outcomes = &tally->outcomes[audience];
        outcomes->requests++;
        outcomes->successes += succeeded;
        outcomes->prompt += prompt;
    }
    int64_t left_us = world_trouble_end_us(world) - (start_us + latency_us);
    tally->settled_successes += succeeded && audience != AUDIENCE_BYSTANDER && left_us > 0 &&
                                left_us <= world->trouble_for_us / 2;
}

void tally_end(struct tally *tally, int period, enum audience audience, enum ending ending,
               int64_t start_us, int64_t now_us)
{
    struct period *began = &tally->periods[period];
    int64_t latency_us = now_us - start_us;
    began->latencies[latency_bucket(latency_us)]++;
    began->longest_us = time_max(began->longest_us, latency_us);
    if (ending != ENDING_FAILURE) {
        began->successes++;
        began->successes_after_retry += ending == ENDING_SUCCESS_AFTER_RETRY;
        tally->periods[tally->current].served++;
        tally->last_success_us = now_us;
    }
    count_outcome(tally, audience, ending != ENDING_FAILURE, start_us, latency_us);
}

void tally_attempt(struct tally *tally, int64_t now_us)
{
    tally->periods[tally->current].attempts++;
    /* A herd's first attempts are the same under every strategy, and would hide the peaks. */
    tally->window_attempts += now_us > 0 || tally->world->scenario != SCENARIO_HERD;
    tally->trouble_attempts += world_in_trouble(tally->world, now_us);
}

void tally_retry(struct tally *tally)
{
    tally->window_retries++;
}

static double quotient(int64_t part, int64_t whole)
{
    return whole == 0 ? NAN : (double)part / (double)whole;
}

static double p99_latency_ms(const struct period *period)
{
    int64_t rank = period->requests - period->requests / 100;
    if (rank == 0) {
        return NAN;
    }
    int bucket = 0;
    for (int64_t seen = period->latencies[0]; seen < rank; seen += period->latencies[bucket]) {
        bucket++;
    }
    return quotient(time_min(bucket_top_us(bucket), period->longest_us), MILLISECOND_US);
}

static struct figures figures_of(const struct period *period, const struct world *world)
{
    return (struct figures){
        .success_pct = 100 * quotient(period->successes, period->requests),
        .success_after_retry_pct = 100 * quotient(period->successes_after_retry, period->requests),
        .amplification = quotient(period->attempts, period->requests),
        .trouble_load = NAN,
        .retry_storm_rps = period->peak_retry_rate,
        .server_load_pct = 100 * period->peak_attempt_rate / world->capacity,
        .p99_latency_ms = p99_latency_ms(period),
        .recovery_ms = NAN,
    };
}

static void period_add(struct period *sum, const struct period *period)
{
    sum->requests += period->requests;
    sum->successes += period->successes;
    sum->successes_after_retry += period->successes_after_retry;
    sum->attempts += period->attempts;
    sum->peak_attempt_rate = fmax(sum->peak_attempt_rate, period->peak_attempt_rate);
    sum->peak_retry_rate = fmax(sum->peak_retry_rate, period->peak_retry_rate);
    sum->longest_us = time_max(sum->longest_us, period->longest_us);
    for (int bucket = 0; bucket < TALLY_LATENCY_BUCKETS; bucket++) {
        sum->latencies[bucket] += period->latencies[bucket];
    }
}

static double recovery_ms(const struct tally *tally, const struct period *all)
{
    const struct world *world = tally->world;
    if (world->scenario == SCENARIO_HERD) {
        return all->successes < all->requests ? INFINITY
                                              : quotient(tally->last_success_us, MILLISECOND_US);
    }
    /* It takes a healthy last second to tell that the trouble is over. */
    int64_t last_second_us = world->duration_us - SECOND_US;
    int64_t end_us = world_trouble_end_us(world);
    if (end_us > last_second_us) {
        return NAN;
    }
    if (tally->last_bad_start_us > last_second_us) {
        return INFINITY;
    }
    return quotient(time_max(0, tally->last_bad_start_us - end_us), MILLISECOND_US);
}

static double goodput_pct(const struct tally *tally)
{
    const struct world *world = tally->world;
    if (!scenario_is_in(world->scenario, SCENARIOS_RATIONED)) {
        return NAN;
    }
    double room = world_trouble_capacity(world) * seconds_from_us(world->trouble_for_us) / 2;
    return 100 * (double)tally->settled_successes / room;
}

struct figures tally_figures(const struct tally *tally)
{
    struct period all = {0};
    for (int period = 0; period <= tally->period_count; period++) {
        period_add(&all, &tally->periods[period]);
    }
    struct figures figures = figures_of(&all, tally->world);
    figures.trouble_load = quotient(tally->trouble_attempts, tally->trouble_requests);
    figures.recovery_ms = recovery_ms(tally, &all);
    const struct outcomes *patient = &tally->outcomes[AUDIENCE_PATIENT];
    const struct outcomes *bystanders = &tally->outcomes[AUDIENCE_BYSTANDER];
    figures.trouble_success_pct = 100 * quotient(patient->successes, patient->requests);
    figures.prompt_pct = 100 * quotient(patient->prompt, patient->requests);
    figures.goodput_pct = goodput_pct(tally);
    figures.bystander_success_pct = 100 * quotient(bystanders->successes, bystanders->requests);
    return figures;
}

struct figures tally_period_figures(const struct tally *tally, int period)
{
    return figures_of(&tally->periods[period], tally->world);
}
