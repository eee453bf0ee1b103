/* How the outbox learns where a stored request goes under the present config. */
#pragma once

#include "call/request.h"
#include "upstream/destination.h"

enum routing {
    ROUTING_FOUND,
    ROUTING_GONE, /* its upstream is removed, or unlisted hosts are denied: it waits for a reload */
    ROUTING_BUSY, /* memory is short, or the table of unlisted hosts is full */
};

/* Both are called on any thread. */
struct outbox_router {
    /*
     * `upstream` is the name that took the request, or is empty for an unlisted host, and `origin`
     * is where it was going. `request` has its head, path, authority, prefixed, bare and pinned,
     * and this may change all but the head. Only ROUTING_FOUND leaves a destination to release.
     */
    enum routing (*find)(void *snapshot, struct str upstream, const struct origin *origin,
                         struct request *request, struct destination *destination);
    void (*release)(void *snapshot);
};
