/*
 * The totals and the last minutes of each upstream, as the admin listener shows them.
 *
 * Counts are moved here from the upstreams' tallies. Only so many unlisted hosts get an account,
 * and the rest share one; since counts move as they arrive, no total ever falls when a host gains
 * or loses its account.
 */
#pragma once

#include "upstream/registry.h"

enum {
    LEDGER_STEPS = 60,
    LEDGER_STEP_SECONDS = 5,
    LEDGER_HOSTS = 100,
    LEDGER_FAILING_HOSTS = 50, /* further accounts, for hosts that fail */
    LEDGER_IDLE_STEPS = 180,   /* after which an unlisted host loses its account */
};

#define LEDGER_SHARED_NAME "(other hosts)"

enum account_kind {
    ACCOUNT_LISTED,
    ACCOUNT_UNLISTED,
    ACCOUNT_SHARED, /* has no one breaker or budget */
};

struct account {
    struct list link;
    struct table_entry entry;
    enum account_kind kind;
    struct tally total;
    struct protection_view view;
    struct budget_settings budget;
    struct tally *steps; /* a ring of LEDGER_STEPS, or NULL before the first request */
    int64_t busy_step;   /* the last in which it did anything */
    bool present;        /* in the registry, at the last collection */
    char name[];
};

struct ledger {
    struct registry *registry;
    struct list accounts;
    struct table by_name;
    int host_count;
    int64_t start_us;
    int64_t now_us; /* of the last collection */
    int64_t step;   /* the one in progress */
};

void ledger_init(struct ledger *ledger, struct registry *registry, int64_t now_us);
void ledger_fini(struct ledger *ledger);

/* Brings every account up to date. Returns when the step ends, and it must be called again. */
int64_t ledger_collect(struct ledger *ledger, int64_t now_us);

/* The sum of `count` steps, of which the newest is `age` steps before the one in progress. */
struct tally ledger_activity(const struct ledger *ledger, const struct account *account, int age,
                             int count);
