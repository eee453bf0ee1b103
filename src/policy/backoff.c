/* The delay before a retry. */
#include "policy/backoff.h"

#include <math.h>

/* Growth is worked out in floating point, which reaches infinity where an integer would wrap. */
static int64_t grow(const struct backoff_settings *settings, int64_t base_us, double factor)
{
    double delay_us = base_us == 0 ? 0 : (double)base_us * factor;
    return delay_us < (double)settings->max_us ? llround(delay_us) : settings->max_us;
}

static double growth(const struct backoff_settings *settings, int n)
{
    switch (settings->strategy) {
    case STRATEGY_LINEAR:
        return n + 1.0;
    case STRATEGY_EXPONENTIAL:
        return pow(settings->multiplier, n);
    default:
        return 1;
    }
}

static struct delay_range range_from(const struct backoff_settings *settings, int64_t base_us,
                                     int n)
{
    int64_t delay_us = grow(settings, base_us, growth(settings, n));
    switch (settings->jitter) {
    case JITTER_FULL:
        return (struct delay_range){0, delay_us};
    case JITTER_EQUAL:
        return (struct delay_range){delay_us / 2, delay_us};
    case JITTER_DECORRELATED:
        return (struct delay_range){time_min(base_us, settings->max_us),
                                    grow(settings, base_us, pow(3, n + 1.0))};
    default:
        return (struct delay_range){delay_us, delay_us};
    }
}

struct delay_range backoff_range(const struct backoff_settings *settings, int n)
{
    return range_from(settings, settings->base_us, n);
}

int64_t backoff_delay_us(const struct backoff_settings *settings, int n, int64_t previous_us,
                         bool throttled, struct rng *rng)
{
    int64_t base_us = throttled ? settings->throttled_base_us : settings->base_us;
    if (settings->jitter == JITTER_DECORRELATED) {
        int64_t high_us = 3 * time_max(previous_us, base_us);
        return time_min(settings->max_us, rng_between(rng, base_us, high_us));
    }
    struct delay_range range = range_from(settings, base_us, n);
    return rng_between(rng, range.low_us, range.high_us);
}
