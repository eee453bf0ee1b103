/*
 * What an operator can do to the outbox. Each is called from a job's `run`, and wakes the
 * scheduler. Its result counts only once that job is done.
 */
#pragma once

#include "outbox/id.h"
#include "store/db.h"

struct outbox;

/*
 * Makes a delivery in any state pending and due, with all of give_up_after before it. It still
 * waits for a disabled endpoint, and for its turn in an order. False when there is no such one.
 */
bool manage_retry(struct outbox *outbox, struct db *db, struct delivery_id id);

/* Deletes a delivery in any state, and cuts its try. False when there is no such one. */
bool manage_drop(struct outbox *outbox, struct db *db, struct delivery_id id);

/* Has an endpoint that is disabled or down tried at once. False when there is no such one. */
bool manage_enable(struct outbox *outbox, struct db *db, struct str url);
