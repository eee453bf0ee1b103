/* The policies that a scenario compares. */
#pragma once

#include "config/config.h"
#include "policy/classify.h"
#include "sim/options.h"

enum {
    LINEUP_BASELINES = 2,
    LINEUP_MAX = LINEUP_BASELINES + 2 * OPTIONS_MAX_CONFIGS,
    CONTENDER_NAME_SIZE = 112,
};

/* One of those policies. */
struct contender {
    char name[CONTENDER_NAME_SIZE]; /* UTF-8, with no control characters */
    struct policy policy;
    struct request_facts facts;
    const struct rule *failure_rule; /* that matches the world's `status`, or NULL */
    bool direct; /* has no proxy: it takes the replicas in turn, and reads no named wait */
    bool fleet;  /* the contender before it, with one budget for all sidecars */
};

/* All zeros is empty. */
struct lineup {
    int count;
    struct contender contenders[LINEUP_MAX];
    struct config *configs[OPTIONS_MAX_CONFIGS];
};

/* False for a config that cannot be used. Call lineup_fini either way. */
bool lineup_load(struct lineup *lineup, const struct options *options, struct error *error);
void lineup_fini(struct lineup *lineup);
