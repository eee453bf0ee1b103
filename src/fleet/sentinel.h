/*
 * One sentinel, which is asked once a second where the primary is. Its announcements would come
 * sooner, but one that was missed is never repeated, and a quiet subscription may be a dead one.
 */
#pragma once

#include "fleet/link.h"

/* Where a primary is said to be. Each failover raises the epoch. */
struct claim {
    struct origin server;
    int64_t epoch;
};

enum sentinel_state {
    SENTINEL_UNHEARD, /* its first answer or failure is still to come */
    SENTINEL_USABLE,
    SENTINEL_UNUSABLE,
};

struct sentinel {
    enum sentinel_state state;
    struct claim claim; /* while it is usable */

    const struct fleet_settings *settings;
    const struct origin *address;
    struct link link;
    struct command login, facts, location;
    int64_t epoch;   /* from the facts, which come just before the location */
    int64_t next_us; /* of the next question or, while the link is closed, the next dial */
    int failures;
    struct link_fault logged;
};

/* `settings` and `address` must outlive it. */
void sentinel_init(struct sentinel *sentinel, const struct fleet_settings *settings,
                   const struct origin *address);
void sentinel_fini(struct sentinel *sentinel);

/* For the task in `setup`, each time that it runs. */
void sentinel_poll(struct sentinel *sentinel, const struct link_setup *setup);
