/* The wait that a response asks for. */
#pragma once

#include "http/head.h"

/*
 * Retry-After-Ms or, failing that, Retry-After. 0 when neither gives a wait that is readable and
 * still to come; NEVER_US when it is too large to hold. `wall_us` is the time since the epoch.
 */
int64_t retry_after_us(const struct head *response, int64_t wall_us);
