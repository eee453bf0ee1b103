/* The part of a round that goes through the endpoints which are due. */
#pragma once

#include "outbox/round_state.h"

/*
 * Expires and picks deliveries at some of the endpoints in that state. Returns when the next of
 * them is due, or NEVER_US when it must first wait for a try to end.
 */
int64_t visit_endpoints(struct round *round, struct db *db, enum endpoint_state state);

/* Has an endpoint visited under a new config, which may route it again or shorten its waits. */
void visit_after_reload(struct round *round, struct db *db, int64_t id);
