/* A progress line on stderr, which appears only on a terminal and only once a run proves long. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* All zeros shows nothing. */
struct progress {
    bool enabled, shown;
    int step, steps;
    int64_t next_draw_us;
};

void progress_init(struct progress *progress, int steps);

/* Erases the line. */
void progress_fini(struct progress *progress);

/* `done` is the finished share of the current step. */
void progress_update(struct progress *progress, double done);
void progress_end_step(struct progress *progress);
