/* Takes in one listener's requests on one worker: answers some itself, and starts the rest. */
#pragma once

#include "proxy/proxy.h"
#include "proxy/snapshot.h"
#include "stream/service.h"

enum {
    VIA_SIZE = sizeof "1.1 retryd-01234567"
};

/* It outlives its requests. */
struct intake {
    struct service service;
    struct proxy *proxy;
    struct snapshot *snapshot;
    const struct listener_config *listener;
    char via[2][VIA_SIZE]; /* for a message that came as HTTP/1.0, and as HTTP/1.1 */
};

/* `mark` is the listener's in all workers, and no other's: seen in Via, it shows a loop. */
void intake_init(struct intake *intake, struct proxy *proxy, uint32_t mark);
void intake_fini(struct intake *intake);

/* `listener` belongs to `snapshot`. */
void intake_configure(struct intake *intake, struct snapshot *snapshot,
                      const struct listener_config *listener);

static inline struct str intake_via(const struct intake *intake, const struct head *received)
{
    return (struct str){intake->via[received->version > 10], VIA_SIZE - 1};
}
