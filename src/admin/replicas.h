/* A copy of an upstream's replicas, which the admin listener can show without holding its lock. */
#pragma once

#include "policy/replica.h"

struct replica_view {
    char *name;
    unsigned url_index;
    enum replica_health health;
    bool serving;
    int load;
};

struct replica_views {
    struct replica_view *items;
    size_t count;
};

/* With the upstream locked. `set` may be NULL. When memory is short, some are left out. */
struct replica_views replica_views_copy(const struct replica_set *set);

/* Gives them an order that lasts from one copy to the next, and names that differ. */
void replica_views_arrange(struct replica_views *views);

/* Leaves it empty. */
void replica_views_clear(struct replica_views *views);
