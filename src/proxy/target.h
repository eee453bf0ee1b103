/* Where a client's request goes, and under which policy. */
#pragma once

#include "outbox/router.h"
#include "proxy/problem.h"
#include "proxy/snapshot.h"

/*
 * Finds the destination of `request->head`, and fills in the request's path, authority and flags.
 * After a problem there is no destination to release.
 */
struct problem target_find(struct snapshot *snapshot, const struct listener_config *listener,
                           struct request *request, struct destination *destination);

/* The same for a CONNECT. */
struct problem target_find_tunnel(struct snapshot *snapshot, struct request *request,
                                  struct destination *destination);

/* The same for a request that came inside an intercepted CONNECT to `origin`. */
struct problem target_find_inside(struct snapshot *snapshot, const struct origin *origin,
                                  struct request *request, struct destination *destination);

/* Where such a request would go, by the path and the authority that `request` has already. */
struct problem target_find_origin(struct snapshot *snapshot, const struct origin *origin,
                                  struct request *request, struct destination *destination);

/* The same for the outbox's stored requests. Its snapshots are `struct snapshot`. */
extern const struct outbox_router target_router;
