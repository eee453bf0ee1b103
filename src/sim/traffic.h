/* Sends a world's requests through sidecars that run the daemon's retry state machine. */
#pragma once

#include "sim/lineup.h"
#include "sim/progress.h"
#include "sim/tally.h"

/* Plays the tally's world until every request has ended. False when memory is short. */
bool traffic_run(const struct contender *contender, struct tally *tally, struct progress *progress);
