/* The stage in which a response goes to the client. */
#pragma once

#include "proxy/exchange.h"

/* Carries out a RETRY_COMMIT, and takes over the attempt. Always true. */
bool delivery_commit(struct exchange *exchange, struct attempt *attempt);

bool delivery_run(struct exchange *exchange);
