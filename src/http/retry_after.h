/* The wait that a response asks for. */
#pragma once

#include "http/head.h"

/*
 * The wait that Retry-After-Ms names, or else Retry-After, or else the latest reset among the rate
 * limits that have none remaining. 0 when there is none; NEVER_US when it is too large to hold.
 *
 * A time is read against the response's Date, or else `wall_us`, the time since the epoch. A past
 * Retry-After is ignored, and a past reset names a second.
 */
int64_t retry_after_us(const struct head *response, int64_t wall_us);
