/* Requests and successes over a sliding span of time. */
#include "policy/window.h"

void window_slide(struct window *window, int64_t span_us, int64_t now_us)
{
    if (now_us < window->step_ends_us) {
        return;
    }
    int64_t step_us = time_max(span_us / WINDOW_STEPS, 1);
    int64_t passed = (now_us - window->step_ends_us) / step_us + 1;
    window->step_ends_us += passed * step_us;
    for (int64_t i = 0; i < passed && i < WINDOW_STEPS; i++) {
        window->newest = (window->newest + 1) % WINDOW_STEPS;
        struct window_counts *oldest = &window->steps[window->newest];
        window->sum.requests -= oldest->requests;
        window->sum.successes -= oldest->successes;
        *oldest = (struct window_counts){0};
    }
}
