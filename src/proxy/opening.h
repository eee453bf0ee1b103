/* An intercepted CONNECT, from its 200 until the client's first bytes show how to serve it. */
#pragma once

#include "proxy/heads.h"
#include "proxy/proxy.h"
#include "proxy/snapshot.h"

/* Whether this is a CONNECT that may be intercepted. If so, `origin` is its target. */
bool opening_applies(const struct snapshot *snapshot, const struct downstream *downstream,
                     const struct head *request, struct origin *origin);

/*
 * Answers 200. On success it takes over the stream and the request. False when memory is short.
 * `snapshot` is where the listener keeps its own.
 */
bool opening_start(struct proxy *proxy, struct snapshot *const *snapshot,
                   const struct downstream *downstream, struct head *request,
                   const struct origin *origin);

/* Cuts every one that is still undecided. */
void opening_cancel_all(struct proxy *proxy);
