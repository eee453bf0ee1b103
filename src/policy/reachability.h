/*
 * Whether a place can be reached at all: its restart grace, and the breaker that connect failures
 * open. The place is an upstream as a whole or, for the tunnels that name it, one of its urls.
 */
#pragma once

#include "policy/grace.h"
#include "policy/scope.h"

#include <stdlib.h>

struct reachability {
    struct grace grace;
    struct scope *scope; /* the owner frees it */
};

/* False when memory is short. */
static inline bool reachability_init(struct reachability *place, enum scope_kind kind, uint64_t id,
                                     const struct breaker_settings *settings)
{
    grace_init(&place->grace);
    place->scope = malloc(sizeof *place->scope);
    if (place->scope != NULL) {
        scope_init(place->scope, kind, id, settings);
    }
    return place->scope != NULL;
}
