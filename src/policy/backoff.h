/* The delay before a retry. */
#pragma once

#include "base/rng.h"
#include "policy/settings.h"

struct delay_range {
    int64_t low_us, high_us;
};

/* Every delay that retry `n` (from 0) can draw. */
struct delay_range backoff_range(const struct backoff_settings *settings, int n);

/* `previous_us` is the last delay drawn, or 0. `throttled` puts throttled_base in place of base. */
int64_t backoff_delay_us(const struct backoff_settings *settings, int n, int64_t previous_us,
                         bool throttled, struct rng *rng);
