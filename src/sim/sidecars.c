/* The simulator's counterparts of the connection pool and the fleet client. */
#include "sim/sidecars.h"

#include <stdlib.h>

enum {
    REPORT_EVERY_US = SECOND_US
};

bool sidecars_init(struct sidecars *sidecars, int count, const struct protection_settings *settings,
                   int replicas, bool fleet)
{
    struct str urls[WORLD_MAX_REPLICAS];
    for (int i = 0; i < replicas; i++) {
        urls[i] = STR("");
    }
    *sidecars = (struct sidecars){.fleet = fleet, .bucket_settings = settings->budget};
    budget_init(&sidecars->bucket, &sidecars->bucket_settings, NULL, 0);
    sidecars->items = calloc((size_t)count, sizeof(*sidecars->items));
    if (sidecars->items == NULL) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        struct sidecar *sidecar = &sidecars->items[i];
        sidecars->count++;
        if (!protection_init(&sidecar->protection, settings, 0) ||
            !(sidecar->replicas =
                  protection_new_replicas(&sidecar->protection, urls, (size_t)replicas))) {
            return false;
        }
        if (fleet) {
            budget_set_fleet(&sidecar->protection.budget, true, count, 0);
            sidecar->report_at_us = (int64_t)REPORT_EVERY_US * i / count;
        }
    }
    return true;
}

void sidecars_fini(struct sidecars *sidecars)
{
    for (int i = 0; i < sidecars->count; i++) {
        replica_set_release(sidecars->items[i].replicas);
        protection_fini(&sidecars->items[i].protection);
    }
    free(sidecars->items);
}

void sidecars_trade(struct sidecars *sidecars, struct sidecar *sidecar, int64_t now_us)
{
    struct budget *budget = &sidecar->protection.budget;
    struct fleet_order order = budget_take_order(budget);
    /* To the bucket, a batch is one success that is worth all of its earnings. */
    sidecars->bucket_settings.ratio = order.earned;
    budget_on_success(&sidecars->bucket, false);
    int granted = 0;
    while (granted < order.wanted &&
           budget_ask(&sidecars->bucket, NULL, now_us) == ANSWER_GRANTED) {
        granted++;
    }
    budget_note_fleet_tokens(budget, budget_tokens(&sidecars->bucket, now_us), now_us);
    budget_fill_order(budget, order.wanted, granted, now_us);
}

void sidecars_report_if_due(struct sidecars *sidecars, struct sidecar *sidecar, int64_t now_us)
{
    if (sidecars->fleet && now_us >= sidecar->report_at_us) {
        sidecar->report_at_us = now_us + REPORT_EVERY_US;
        sidecars_trade(sidecars, sidecar, now_us);
    }
}

bool sidecar_take_connection(struct sidecar *sidecar, const struct server *server,
                             const struct timeout_settings *timeouts, int64_t now_us)
{
    if (sidecar->idle_connections == 0 ||
        now_us - sidecar->idle_since_us >= timeouts->pool_idle_us ||
        server_restarted(server, sidecar->idle_since_us, now_us)) {
        sidecar->idle_connections = 0;
        return false;
    }
    sidecar->idle_connections--;
    return true;
}

void sidecar_keep_connection(struct sidecar *sidecar, int64_t now_us)
{
    sidecar->idle_connections++;
    sidecar->idle_since_us = now_us;
}
