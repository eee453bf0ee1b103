/*
 * An injected fault. A status or a reset comes from a stream that stands in for the upstream, so
 * the attempt, and all that judges it, meets it as it would a real one.
 */
#pragma once

#include "call/state.h"

/* One allocation. Release it with free(). */
struct fault {
    struct fault_settings settings;
    int64_t began_us;
    bool fresh; /* after a delay, a pooled connection will not do */

    /* The stand-in's own. */
    struct stream stream;
    const struct request *request;
    struct str body; /* what is left of the response's */
    bool asked;      /* it has had the whole request */
};

/* All that faults cost an attempt while they are off. */
static inline bool fault_is_possible(const struct call_state *call)
{
    return faults_are_on(&call->retry.policy->faults) ||
           atomic_load_explicit(&call->destination.upstream->faults_overridden,
                                memory_order_relaxed);
}

/* The fault that this RETRY_SEND is to meet. NULL for none, and when memory is short. */
struct fault *fault_draw(const struct call_state *call, const struct retry_action *action);

/* A lease of the stand-in. Its connection has no id, address or codec, and is in no pool. */
struct lease fault_lease(struct fault *fault);
