/* Requests and successes over a sliding span of time, which moves in steps of a tenth. */
#pragma once

#include "base/time.h"

enum {
    WINDOW_STEPS = 10
};

struct window_counts {
    int requests, successes;
};

/* All zeros is an empty window. */
struct window {
    int64_t step_ends_us;
    struct window_counts sum;
    unsigned newest;
    struct window_counts steps[WINDOW_STEPS];
};

/* Forgets what is older than `span_us`. */
void window_slide(struct window *window, int64_t span_us, int64_t now_us);

/* Counts at the time of the last slide. A negative number takes an earlier count back. */
static inline void window_add(struct window *window, int requests, int successes)
{
    window->steps[window->newest].requests += requests;
    window->steps[window->newest].successes += successes;
    window->sum.requests += requests;
    window->sum.successes += successes;
}
