/* The latency histogram. A bucket's index is a small floating-point number: exponent, mantissa. */
#include "policy/latency.h"

enum {
    UNIT_US = 16,
    MANTISSA_BITS = 3,
    STEPS = 1 << MANTISSA_BITS,
    FEWEST_SAMPLES = 20,
    /* Every count is halved at twice this, so the last few thousand attempts decide. */
    KEPT_SAMPLES = 1024,
};

static int bucket_for(int64_t elapsed_us)
{
    int64_t units = time_max(elapsed_us, 0) / UNIT_US;
    int exponent = 0;
    while (units >> exponent >= INT64_C(2) * STEPS) {
        exponent++;
    }
    int bucket = exponent * STEPS + (int)(units >> exponent);
    return bucket < LATENCY_BUCKETS ? bucket : LATENCY_BUCKETS - 1;
}

static int64_t upper_edge_us(int bucket)
{
    int exponent = bucket < STEPS ? 0 : bucket / STEPS - 1;
    return ((int64_t)(bucket - exponent * STEPS + 1) << exponent) * UNIT_US;
}

static void fade(struct latency *latency)
{
    latency->samples = 0;
    for (int i = 0; i < LATENCY_BUCKETS; i++) {
        latency->buckets[i] /= 2;
        latency->samples += latency->buckets[i];
    }
}

void latency_record(struct latency *latency, int64_t elapsed_us)
{
    latency->buckets[bucket_for(elapsed_us)]++;
    if (++latency->samples >= 2 * KEPT_SAMPLES) {
        fade(latency);
    }
}

int64_t latency_percentile_us(const struct latency *latency, double percentile)
{
    if (latency->samples < FEWEST_SAMPLES) {
        return NEVER_US;
    }
    double rank = percentile * latency->samples;
    int bucket = 0;
    for (int seen = latency->buckets[0]; seen < rank && bucket < LATENCY_BUCKETS - 1;) {
        seen += latency->buckets[++bucket];
    }
    return upper_edge_us(bucket);
}
