/* The averages behind a baseline. */
#include "policy/baseline.h"

/*
 * A queue builds over seconds, or over tens of answers if those are slow. It must not come to pass
 * for normal while it does, so a rise takes hundreds of either.
 */
enum {
    RISE_SPANS = 300,
    RECENT_SAMPLES = 8,
    SLOWEST_SAMPLES = 128,
};

void baseline_record(struct baseline *baseline, int64_t started_us, int64_t now_us)
{
    int64_t elapsed_us = now_us - started_us;
    bool settling = baseline->samples < RECENT_SAMPLES;
    baseline->samples += settling;
    baseline->recent_us += (elapsed_us - baseline->recent_us) / baseline->samples;
    int64_t gap_us = baseline->recent_us - baseline->usual_us;
    if (settling || gap_us < 0) {
        baseline->usual_us = baseline->recent_us;
    } else {
        int64_t rise_us = RISE_SPANS * time_max(baseline->usual_us, SECOND_US);
        double share = (double)time_min(now_us - baseline->sampled_us, rise_us) / (double)rise_us;
        baseline->usual_us += (int64_t)((double)gap_us * share);
    }
    baseline->slowest_us =
        time_max(elapsed_us, baseline->slowest_us - baseline->slowest_us / SLOWEST_SAMPLES);
    baseline->sampled_us = now_us;
    baseline->newest_start_us = time_max(baseline->newest_start_us, started_us);
}

void baseline_reset(struct baseline *baseline, int64_t usual_us, int64_t now_us)
{
    baseline->recent_us = baseline->usual_us = usual_us;
    baseline->slowest_us = time_max(baseline->slowest_us, usual_us);
    baseline->sampled_us = now_us;
    baseline->samples = 1;
}
