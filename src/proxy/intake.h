/* Takes in one listener's requests on one worker: answers some itself, and starts the rest. */
#pragma once

#include "proxy/heads.h"
#include "proxy/proxy.h"
#include "proxy/snapshot.h"

/* It outlives its requests. */
struct intake {
    struct service service;
    struct proxy *proxy;
    struct snapshot *snapshot;
    const struct listener_config *listener;
    struct via via;
};

/* `mark` is as for via_init. */
void intake_init(struct intake *intake, struct proxy *proxy, uint32_t mark);
void intake_fini(struct intake *intake);

/* `listener` belongs to `snapshot`. Both are NULL once no further request can come. */
void intake_configure(struct intake *intake, struct snapshot *snapshot,
                      const struct listener_config *listener);
