/* What outlives a request in each simulated sidecar, and the bucket that a fleet of them shares. */
#pragma once

#include "policy/protection.h"
#include "sim/server.h"

struct sidecar {
    int idle_connections;
    int64_t idle_since_us;
    int64_t report_at_us;
    struct replica_set *replicas;
    struct protection protection;
};

/* Must not be moved. */
struct sidecars {
    struct sidecar *items;
    int count;
    bool fleet;
    struct budget bucket; /* stands in for Redis, and answers at once */
    struct budget_settings bucket_settings;
};

/* False when memory is short. */
bool sidecars_init(struct sidecars *sidecars, int count, const struct protection_settings *settings,
                   int replicas, bool fleet);
void sidecars_fini(struct sidecars *sidecars);

/* Pays the sidecar's earnings into the fleet's bucket, and draws tokens for its waiting retries. */
void sidecars_trade(struct sidecars *sidecars, struct sidecar *sidecar, int64_t now_us);

/* Earnings go to the fleet in batches. */
void sidecars_report_if_due(struct sidecars *sidecars, struct sidecar *sidecar, int64_t now_us);

/* False when the pool has none, so that the attempt must dial. */
bool sidecar_take_connection(struct sidecar *sidecar, const struct server *server,
                             const struct timeout_settings *timeouts, int64_t now_us);
void sidecar_keep_connection(struct sidecar *sidecar, int64_t now_us);
