/* What all the calls of one thread share. Every function here runs on that thread. */
#pragma once

#include "fleet/fleet.h"
#include "upstream/pool.h"

struct call_context {
    /* The owner sets these. */
    struct fleet *fleet;             /* NULL without one */
    struct process_settings process; /* a copy, which a reload overwrites */

    struct resolver *resolver; /* NULL until call_context_init has succeeded */
    struct pool pool;
    struct pipe_pool pipes;
};

bool call_context_init(struct call_context *context, const struct address_list *name_servers,
                       struct error *error);

/* After a reload. A failure is logged, and the servers stay as they were. */
void call_context_set_name_servers(struct call_context *context,
                                   const struct address_list *name_servers);

/* No call may be under way. Harmless on a context that has no resolver. */
void call_context_fini(struct call_context *context);
