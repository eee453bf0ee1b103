/* Keeps the file within max_size and the disk. */
#pragma once

#include "store/db.h"

/*
 * A job asks this before it adds something new, and adds nothing if it says no. It evicts finished
 * deliveries where that helps. A refusal is logged and counted, and does not fail the job. A change
 * to what is stored already need not ask, which is why a full store still drains. It may end the
 * job's queries that have rows left.
 */
bool room_make(struct db *db, size_t bytes);

/* Whether that much is free, or something could be evicted for it. It changes nothing. */
bool room_is_left(struct db *db, size_t bytes);

/* Deletes a delivery that is not pending, with its request. */
bool room_delete_delivery(struct db *db, int64_t seq);

/* Deletes some of what has been kept for long enough. True when there may be more. */
bool room_sweep(struct db *db);
