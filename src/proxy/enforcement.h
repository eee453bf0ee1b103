/* A request whose Idempotency-Key retryd enforces: it runs once, and repeats get what it got. */
#pragma once

#include "proxy/heads.h"
#include "proxy/problem.h"
#include "proxy/proxy.h"

/* Whether a request with a destination under this policy has a key to enforce. */
bool enforcement_applies(const struct policy *policy, const struct request *request);

/* Takes over `destination` and, if there is no problem, the stream and the request's head. */
struct problem enforcement_start(struct proxy *proxy, const struct downstream *downstream,
                                 const struct request *request, struct destination destination);
