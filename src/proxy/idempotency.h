/* What tells a repeat of a request from a new one, for the outbox and for enforced keys. */
#pragma once

#include "call/request.h"
#include "store/digest.h"

/* The request's Idempotency-Key, less any quotes around it. Empty when it has none. */
struct str idempotency_key_of(const struct head *request);

/* Whether it has several, and they are not all the same. */
bool idempotency_keys_differ(const struct head *request);

/* Adds the credentials that say who is asking. False when there is none. */
bool idempotency_add_caller(struct digest *digest, const struct head *request);

/* Adds the request's path as its upstream sees it, whichever kind of listener it came by. */
void idempotency_add_target(struct digest *digest, const struct request *request,
                            const struct route *route);
