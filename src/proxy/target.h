/* Where a client's request goes, and under which policy. */
#pragma once

#include "call/request.h"
#include "proxy/problem.h"
#include "proxy/snapshot.h"

/*
 * Finds the destination of `request->head`, and fills in the request's path and aim. After a
 * problem there is no destination to release.
 */
struct problem target_find(struct snapshot *snapshot, const struct listener_config *listener,
                           struct request *request, struct destination *destination);
