/* Chooses among what the sentinels say. */
#include "fleet/locator.h"

#include <stdlib.h>

/* At the start, the first answer waits this long for a better one. */
#define PATIENCE_US (250 * MILLISECOND_US)

bool locator_init(struct locator *locator, const struct fleet_settings *settings)
{
    const struct origin_list *addresses = &settings->sentinel.addresses;
    *locator = (struct locator){.patient_until_us = loop_now_us() + PATIENCE_US};
    if (settings->sentinel.master == NULL) {
        locator->chosen.server = settings->server;
        return true;
    }
    locator->sentinels = calloc(addresses->count, sizeof *locator->sentinels);
    if (locator->sentinels == NULL) {
        return false;
    }
    locator->count = addresses->count;
    for (size_t i = 0; i < locator->count; i++) {
        sentinel_init(&locator->sentinels[i], settings, &addresses->items[i]);
    }
    return true;
}

void locator_fini(struct locator *locator)
{
    for (size_t i = 0; i < locator->count; i++) {
        sentinel_fini(&locator->sentinels[i]);
    }
    free(locator->sentinels);
}

static const struct sentinel *best_informed(const struct locator *locator)
{
    const struct sentinel *best = NULL;
    for (size_t i = 0; i < locator->count; i++) {
        const struct sentinel *sentinel = &locator->sentinels[(locator->next + i) % locator->count];
        if (sentinel->state == SENTINEL_USABLE &&
            (best == NULL || sentinel->claim.epoch > best->claim.epoch)) {
            best = sentinel;
        }
    }
    return best;
}

bool locator_poll(struct locator *locator, const struct link_setup *setup)
{
    bool all_heard = true;
    for (size_t i = 0; i < locator->count; i++) {
        sentinel_poll(&locator->sentinels[i], setup);
        all_heard &= locator->sentinels[i].state != SENTINEL_UNHEARD;
    }
    if (!all_heard && loop_now_us() < locator->patient_until_us) {
        task_wake_at(setup->owner, locator->patient_until_us);
        return false;
    }
    return all_heard || best_informed(locator) != NULL || locator->chosen.server.host[0] != '\0';
}

/* It may go to a lower epoch, since sentinels that were set up afresh count from 0 again. */
const struct origin *locator_choose(struct locator *locator)
{
    const struct sentinel *best = best_informed(locator);
    if (best != NULL) {
        locator->chosen = best->claim;
        /* Equals take turns, so that one with a wrong address cannot spoil every dial. */
        locator->next = (size_t)(best - locator->sentinels) + 1;
    }
    return locator->chosen.server.host[0] != '\0' ? &locator->chosen.server : NULL;
}

bool locator_has_news(const struct locator *locator)
{
    const struct sentinel *best = best_informed(locator);
    const struct claim *chosen = &locator->chosen;
    if (best == NULL) {
        return false;
    }
    const struct origin *named = &best->claim.server;
    bool same = named->port == chosen->server.port && strcmp(named->host, chosen->server.host) == 0;
    return chosen->server.host[0] == '\0' || (!same && best->claim.epoch > chosen->epoch);
}
