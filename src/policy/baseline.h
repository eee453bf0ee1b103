/* How long answers take when nothing is wrong: what a wait is held against to be called long. */
#pragma once

#include "base/time.h"

#include <stdbool.h>

/* All zeros has no samples. */
struct baseline {
    int64_t recent_us;  /* the mean of the last few answers */
    int64_t usual_us;   /* follows it down at once, and up only over minutes */
    int64_t slowest_us; /* of the last hundred or so */
    int64_t sampled_us;
    int64_t newest_start_us; /* when the youngest attempt that has been answered began */
    int samples;
};

void baseline_record(struct baseline *baseline, int64_t started_us, int64_t now_us);

/* Takes it as settled that answers need this long, and forgets what came before. */
void baseline_reset(struct baseline *baseline, int64_t usual_us, int64_t now_us);

static inline bool baseline_is_known(const struct baseline *baseline)
{
    return baseline->samples > 0;
}

/* Whether an answer that took this long shows no sign of a queue. */
static inline bool baseline_is_prompt(const struct baseline *baseline, int64_t elapsed_us)
{
    return elapsed_us <= baseline->usual_us * 3 / 2 + 10 * MILLISECOND_US;
}
