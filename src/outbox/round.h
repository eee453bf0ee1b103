/*
 * A round is the scheduler's one job for the store. It records the tries that have ended, and picks
 * those to start next. Picking a try leaves its delivery due, so a crash has nothing to undo.
 */
#pragma once

#include "outbox/round_state.h"

void round_run(struct store_job *job, struct db *db);

/* Frees what a round has picked and nobody has started. */
void round_discard(struct round *round);
