/* Which of a request's breakers hear of each result. */
#include "policy/circuit.h"

#include "base/hash.h"

/* Whoever forced a breaker open may lift that at any moment, so nobody is sent away for long. */
#define FORCED_WAIT_US (5 * SECOND_US)

void circuit_init(struct circuit *circuit, struct scope_table *table, struct scope *upstream,
                  uint64_t route, uint64_t caller)
{
    *circuit = (struct circuit){.table = table, .scopes[SCOPE_UPSTREAM] = upstream};
    if (route == 0) {
        return;
    }
    circuit->scopes[SCOPE_ROUTE] = scope_acquire(table, SCOPE_ROUTE, route);
    if (table->settings->enabled) {
        circuit->scopes[SCOPE_FLOW] = scope_acquire(table, SCOPE_FLOW, hash_combine(route, caller));
    }
    /* Requests with no credential have nothing in common that the upstream's scope lacks. */
    if (table->settings->enabled && caller != 0) {
        circuit->scopes[SCOPE_CALLER] = scope_acquire(table, SCOPE_CALLER, caller);
    }
}

void circuit_fini(struct circuit *circuit, int64_t now_us)
{
    for (int kind = 0; kind < SCOPE_UPSTREAM; kind++) {
        scope_release(circuit->table, circuit->scopes[kind], now_us);
        circuit->scopes[kind] = NULL;
    }
}

/* A flow's own breaker has no traffic but the flow's, so it sends no scouts. */
static enum precedent precedent_for(const struct circuit *circuit, int kind)
{
    const struct scope *flow = circuit->scopes[SCOPE_FLOW];
    return flow != NULL && kind != SCOPE_FLOW ? flow->latest : PRECEDENT_FAILURE;
}

bool circuit_allows(struct circuit *circuit, bool first, int64_t now_us)
{
    if (circuit->table->force != FORCE_NONE) {
        return circuit->table->force == FORCE_CLOSED;
    }
    for (int kind = 0; kind < SCOPE_KINDS; kind++) {
        struct scope *scope = circuit->scopes[kind];
        if (scope == NULL || scope->breaker.state == BREAKER_CLOSED) {
            continue;
        }
        scope_advance(circuit->table, scope, now_us);
        if (breaker_check(&scope->breaker, first, precedent_for(circuit, kind), now_us) ==
            PASS_DENIED) {
            if (first) {
                breaker_on_refusal(&scope->breaker);
            }
            return false;
        }
    }
    return true;
}

struct circuit_tickets circuit_admit(struct circuit *circuit, bool first, int64_t now_us)
{
    struct circuit_tickets tickets = {0};
    /* With no tickets, its result moves no breaker. */
    if (circuit->table->force != FORCE_NONE) {
        return tickets;
    }
    for (int kind = 0; kind < SCOPE_KINDS; kind++) {
        if (circuit->scopes[kind] != NULL) {
            tickets.amid_failures |= breaker_is_troubled(&circuit->scopes[kind]->breaker);
            tickets.of[kind] = breaker_admit(&circuit->scopes[kind]->breaker, first,
                                             precedent_for(circuit, kind), now_us);
        }
    }
    return tickets;
}

static void tell(struct breaker *breaker, struct breaker_ticket *ticket, enum circuit_result result,
                 int64_t now_us, struct rng *rng)
{
    switch (result) {
    case CIRCUIT_SUCCESS:
    case CIRCUIT_SAVED:
        breaker_on_success(breaker, ticket, result == CIRCUIT_SAVED, now_us);
        break;
    case CIRCUIT_FAILURE:
        breaker_on_failure(breaker, ticket, now_us, rng);
        break;
    case CIRCUIT_UNREACHABLE:
        breaker_on_failure(breaker, ticket, now_us, rng);
        breaker_bar_scouts(breaker);
        break;
    case CIRCUIT_CUT:
        breaker_on_cut(breaker, ticket, now_us, rng);
        break;
    default:
        breaker_cancel(breaker, ticket);
    }
}

static void excuse_wider(struct circuit *circuit, int culprit, int failures)
{
    for (int kind = culprit + 1; kind < SCOPE_KINDS; kind++) {
        if (circuit->scopes[kind] != NULL) {
            breaker_excuse(&circuit->scopes[kind]->breaker, failures);
        }
    }
}

/* Exceptions have scouts of their own, which flows that broke since their success cannot use up. */
static void note_precedent(struct scope *flow, enum circuit_result result, bool amid_failures)
{
    enum precedent success = amid_failures ? PRECEDENT_EXCEPTION : PRECEDENT_SUCCESS;
    if (flow != NULL && result != CIRCUIT_CANCELLED && result != CIRCUIT_UNREACHABLE) {
        flow->latest = result <= CIRCUIT_SAVED ? success : PRECEDENT_FAILURE;
    }
}

void circuit_record(struct circuit *circuit, struct circuit_tickets *tickets,
                    enum circuit_result result, int64_t now_us, struct rng *rng)
{
    bool blames = result == CIRCUIT_FAILURE || result == CIRCUIT_CUT;
    bool explained = false; /* by a narrower breaker that is open */
    note_precedent(circuit->scopes[SCOPE_FLOW], result, tickets->amid_failures);
    for (int kind = 0; kind < SCOPE_KINDS; kind++) {
        struct scope *scope = circuit->scopes[kind];
        if (scope == NULL) {
            continue;
        }
        struct breaker *breaker = &scope->breaker;
        enum breaker_state before = breaker->state;
        int failures = blames ? breaker_failures(breaker) : 0;
        bool spared = explained || (result == CIRCUIT_UNREACHABLE && kind != SCOPE_UPSTREAM);
        tell(breaker, &tickets->of[kind], spared ? CIRCUIT_CANCELLED : result, now_us, rng);
        scope_note(circuit->table, scope, before);
        if (blames && before == BREAKER_CLOSED && breaker->state != BREAKER_CLOSED) {
            excuse_wider(circuit, kind, failures);
        }
        explained |= blames && breaker->state != BREAKER_CLOSED;
    }
}

int64_t circuit_wait_us(const struct circuit *circuit, int64_t now_us)
{
    int64_t wait_us = circuit->table->force == FORCE_OPEN ? FORCED_WAIT_US : 0;
    for (int kind = 0; kind < SCOPE_KINDS; kind++) {
        if (circuit->scopes[kind] != NULL) {
            wait_us = time_max(wait_us, breaker_wait_us(&circuit->scopes[kind]->breaker, now_us));
        }
    }
    return wait_us;
}
