/*
 * Says which server to dial: the configured one, or the primary that the sentinels name. All are
 * asked and the highest epoch wins, because one that missed a failover still names the old primary.
 */
#pragma once

#include "fleet/sentinel.h"

struct locator {
    struct claim chosen; /* its host is empty until there is one */
    struct sentinel *sentinels;
    size_t count;
    size_t next; /* the sentinel that is preferred among equals */
    int64_t patient_until_us;
};

/* `settings` must outlive it. False when memory is short; it needs locator_fini even then. */
bool locator_init(struct locator *locator, const struct fleet_settings *settings);
void locator_fini(struct locator *locator);

/* For each run of the task in `setup`. False while first answers are worth waiting for. */
bool locator_poll(struct locator *locator, const struct link_setup *setup);

/* For each dial. While no sentinel is usable it is the last one chosen, or else NULL. */
const struct origin *locator_choose(struct locator *locator);

/* Whether there has been a failover since the last choice, or a first word of any primary. */
bool locator_has_news(const struct locator *locator);
