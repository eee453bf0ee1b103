/* The orders that are in force: it applies them, logs them, and ends each when its time is up. */
#pragma once

#include "control/order.h"
#include "io/command.h"
#include "upstream/registry.h"

/* Each keeps an unlisted host from being forgotten, and most of that table must stay free. */
enum {
    MAX_OVERRIDDEN = REGISTRY_MAX_UNLISTED / 4
};

struct override_list {
    struct task task;
    struct list all;
    int count;
};

void override_list_init(struct override_list *list);
void override_list_fini(struct override_list *list);

/* Carries the order out, and returns its answer. With NULL, nothing has changed. */
struct output *override_list_apply(struct override_list *list, struct upstream *upstream,
                                   const struct order *order, struct error *error);

/* Ends the orders for upstreams that `config` no longer lists. */
void override_list_prune(struct override_list *list, const struct config *config);
