/* A request that goes into the outbox, from its head until its client has the 202. */
#pragma once

#include "proxy/heads.h"
#include "proxy/problem.h"
#include "proxy/proxy.h"

/* Whether a request with a destination under this policy belongs in the outbox. */
bool deferral_applies(const struct policy *policy, const struct request *request);

/* Takes over `destination` and, if there is no problem, the stream and the request's head. */
struct problem deferral_start(struct proxy *proxy, const struct downstream *downstream,
                              const struct request *request, struct destination destination);
