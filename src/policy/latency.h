/* How long an upstream's recent attempts took, as a histogram in which old samples fade. */
#pragma once

#include "base/time.h"

/* Eight to each doubling, from 128 microseconds to over two minutes. */
enum {
    LATENCY_BUCKETS = 168
};

/* All zeros is an empty histogram. */
struct latency {
    int samples;
    uint16_t buckets[LATENCY_BUCKETS];
};

void latency_record(struct latency *latency, int64_t elapsed_us);

/* Rounded up, by an eighth at most. NEVER_US while there are too few samples to tell. */
int64_t latency_percentile_us(const struct latency *latency, double percentile);
