/* What each scenario draws. Both functions write the file named by --plot. */
#pragma once

#include "sim/contention.h"
#include "sim/lineup.h"
#include "sim/tally.h"

struct sweep_point {
    int64_t clients;
    struct contention_result results[CONTENTION_STRATEGIES];
};

bool plot_contention(const struct options *options, const struct sweep_point *points, int count,
                     struct error *error);
bool plot_traffic(const struct options *options, const struct lineup *lineup,
                  struct tally *const *tallies, struct error *error);
