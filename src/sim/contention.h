/*
 * The experiment from "Exponential Backoff And Jitter" (Marc Brooker, AWS Architecture Blog):
 * clients race to update one versioned row, and those that lose back off and try again.
 */
#pragma once

#include "policy/settings.h"
#include "sim/progress.h"
#include "sim/world.h"

enum {
    CONTENTION_STRATEGIES = 5
};

struct contention_strategy {
    const char *name;
    struct backoff_settings backoff;
};

extern const struct contention_strategy contention_strategies[CONTENTION_STRATEGIES];

/* Means over the trials. */
struct contention_result {
    double calls;
    double completion_ms;
};

/* False when memory is short. */
bool contention_run(const struct world *world, const struct backoff_settings *backoff,
                    struct progress *progress, struct contention_result *result);
