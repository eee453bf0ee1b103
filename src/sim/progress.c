/* The only part of the simulator that reads a real clock. */
#include "sim/progress.h"

#include "base/time.h"

#include <stdio.h>
#include <time.h>
#include <unistd.h>

enum {
    DRAW_EVERY_US = 250 * MILLISECOND_US
};

static int64_t real_time_us(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * SECOND_US + now.tv_nsec / 1000;
}

void progress_init(struct progress *progress, int steps)
{
    *progress = (struct progress){
        .enabled = isatty(STDERR_FILENO) == 1,
        .steps = steps,
        .next_draw_us = real_time_us() + DRAW_EVERY_US,
    };
}

void progress_fini(struct progress *progress)
{
    if (progress->shown) {
        fprintf(stderr, "\r%40s\r", "");
    }
}

void progress_update(struct progress *progress, double done)
{
    if (!progress->enabled || real_time_us() < progress->next_draw_us) {
        return;
    }
    progress->next_draw_us = real_time_us() + DRAW_EVERY_US;
    progress->shown = true;
    fprintf(stderr, "\rsimulating: run %d of %d, %3.0f%%", progress->step + 1, progress->steps,
            100 * done);
}

void progress_end_step(struct progress *progress)
{
    progress->step++;
}
