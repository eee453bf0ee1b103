/*
 * The breakers that one request passes through, in series: those of its flow, its route, its
 * caller and its upstream. A failure counts in each, and the narrowest that has failed enough
 * opens and takes the blame off the wider ones. So a broken route or one caller's bad requests
 * shut out only their like, while an outage that is spread thin opens a wide breaker at once.
 */
#pragma once

#include "policy/scope.h"

struct circuit {
    struct scope_table *table;
    struct scope *scopes[SCOPE_KINDS]; /* any but the upstream's may be NULL */
};

/* One attempt's permit from each breaker. */
struct circuit_tickets {
    struct breaker_ticket of[SCOPE_KINDS];
    bool amid_failures; /* one of the breakers was troubled when it began */
};

enum circuit_result {
    CIRCUIT_SUCCESS,
    CIRCUIT_SAVED, /* a retry's success, which takes back the first attempt's failure */
    CIRCUIT_FAILURE,
    CIRCUIT_UNREACHABLE, /* a connect failure, which is about the whole upstream */
    CIRCUIT_CUT,         /* after a success, whose response did not arrive whole */
    CIRCUIT_CANCELLED,   /* says nothing of the upstream; harmless after any other result */
};

/* With a `route` of 0, the request meets only the `upstream` breaker. */
void circuit_init(struct circuit *circuit, struct scope_table *table, struct scope *upstream,
                  uint64_t route, uint64_t caller);

/* Harmless on one that is all zeros, or has had it already. */
void circuit_fini(struct circuit *circuit, int64_t now_us);

/* Whether the attempt may start. A `first` one that may not counts as a refusal. */
bool circuit_allows(struct circuit *circuit, bool first, int64_t now_us);

/* Right after circuit_allows. */
struct circuit_tickets circuit_admit(struct circuit *circuit, bool first, int64_t now_us);
void circuit_record(struct circuit *circuit, struct circuit_tickets *tickets,
                    enum circuit_result result, int64_t now_us, struct rng *rng);

/* Until each of its open breakers lets a probe through. */
int64_t circuit_wait_us(const struct circuit *circuit, int64_t now_us);

/* What is known of the route's latency, or NULL. */
static inline struct route_load *circuit_route_load(const struct circuit *circuit)
{
    return circuit->scopes[SCOPE_ROUTE] ? circuit->scopes[SCOPE_ROUTE]->load : NULL;
}
