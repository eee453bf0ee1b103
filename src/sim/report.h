/* Results on stdout, as a table or as JSON. */
#pragma once

#include "sim/contention.h"
#include "sim/lineup.h"
#include "sim/tally.h"

/* Each is false when memory is short. There is one result or tally for each row. */
bool report_contention(const struct options *options, const struct contention_result *results);
bool report_traffic(const struct options *options, const struct lineup *lineup,
                    struct tally *const *tallies);
