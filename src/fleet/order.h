/* An order: one upstream's earnings going to the fleet, and tokens for its waiters coming back. */
#pragma once

#include "fleet/member.h"

/* Calls Redis only if there is something to say. The upstream is pinned, and not locked. */
void order_place(struct member *member, struct upstream *upstream);
void order_place_all(struct member *member);
