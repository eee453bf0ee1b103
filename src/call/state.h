/* The part of a call that its attempts work with. */
#pragma once

#include "call/outgoing.h"
#include "upstream/destination.h"

struct call_state {
    const struct request *request;
    struct destination destination;
    struct additions additions;
    const char *cause; /* of `cause_failure`, the latest that an attempt reported */
    enum failure cause_failure;
    struct retry retry; /* last, since retry_init clears it */
};

/* timeouts.idle, as it applies to this call. */
static inline int64_t call_idle_us(const struct call_state *call)
{
    const struct route *route = call->destination.route;
    return call->retry.facts.grpc ? route->grpc_idle_us : route->policy.timeouts.idle_us;
}
