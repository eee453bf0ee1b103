/* All upstreams of the process, by name. Any thread may call these. */
#pragma once

#include "upstream/upstream.h"

/* Past this, the unlisted host that has been unused for longest is forgotten. */
enum {
    REGISTRY_MAX_UNLISTED = 4096
};

struct registry;

struct registry *registry_new(void);
void registry_free(struct registry *registry);

/*
 * Each finds or makes an upstream, and pins it. `settings` apply only to a new one. NULL when
 * memory is short, or when every unlisted upstream in a full table is pinned.
 */
struct upstream *registry_pin_listed(struct registry *registry, const char *name,
                                     const struct protection_settings *settings);
struct upstream *registry_pin_unlisted(struct registry *registry, const struct origin *origin);

/* Pins the upstream of that name, listed or not, if there is one. */
struct upstream *registry_pin_known(struct registry *registry, const char *name);

/* Gives every unlisted upstream, now and to come, these defaults over its host's profile. */
void registry_configure_unlisted(struct registry *registry, const struct policy *defaults);

/* Sets `configured_faults` of each upstream that `config` lists, and of every unlisted one. */
void registry_note_faults(struct registry *registry, const struct config *config);

/* Has every upstream, now and to come, share a fleet's budget or, when not connected, its share. */
void registry_set_fleet_size(struct registry *registry, int size, bool connected);

/* Forgets listed upstreams that nothing pins any more, and the traffic that has gone unused. */
void registry_sweep(struct registry *registry);

/* Listed ones first. Holds up requests to unlisted hosts meanwhile, so `visit` only copies. */
void registry_visit(struct registry *registry, void (*visit)(struct upstream *, void *context),
                    void *context);
