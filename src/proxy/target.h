/* Where a request goes, and under which policy. */
#pragma once

#include "proxy/problem.h"
#include "proxy/snapshot.h"

struct target {
    struct upstream *upstream; /* an unlisted one is pinned until target_fini */
    const struct policy *policy;
    struct endpoint *replicas; /* NULL: `unlisted` is the only one */
    struct endpoint unlisted;
    struct str path;      /* as the client wrote it, query included */
    struct str authority; /* for Host; empty to use the endpoint's */
    uint64_t tried;       /* one bit for each replica */
    uint8_t replica_count;
    uint8_t first_replica;
    bool mapped;   /* by its listener */
    bool prefixed; /* the endpoint's path goes before `path` */
    bool connect;
};

/* The target borrows from `snapshot` and `request`. After a problem it needs no target_fini. */
struct problem target_init(struct target *target, const struct snapshot *snapshot,
                           const struct listener_config *listener, const struct head *request);
void target_fini(struct target *target);

/* The best replica that is not in `dialed`, which it then joins. NULL when none is left. */
struct endpoint *target_choose(struct target *target, uint64_t *dialed);

/* Has other requests prefer the other replicas for a moment. */
void target_avoid(struct endpoint *endpoint);
