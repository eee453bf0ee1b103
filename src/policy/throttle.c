/* Works out the chance of a refusal from the window's requests and successes. */
#include "policy/throttle.h"

void throttle_init(struct throttle *throttle, const struct throttle_settings *settings)
{
    *throttle = (struct throttle){.settings = settings};
}

bool throttle_refuses(struct throttle *throttle, int64_t now_us, struct rng *rng)
{
    if (!throttle->settings->enabled) {
        return false;
    }
    window_slide(&throttle->window, throttle->settings->window_us, now_us);
    struct window_counts sum = throttle->window.sum;
    double excess = sum.requests - throttle->settings->k * sum.successes;
    if (rng_unit(rng) * (sum.requests + 1.0) >= excess) {
        return false;
    }
    window_add(&throttle->window, 1, 0);
    return true;
}

void throttle_record(struct throttle *throttle, bool first, bool success, int64_t now_us)
{
    if (throttle->settings->enabled) {
        window_slide(&throttle->window, throttle->settings->window_us, now_us);
        window_add(&throttle->window, first, success);
    }
}
