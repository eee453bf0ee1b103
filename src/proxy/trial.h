/* The stage in which attempts are made and waited for. */
#pragma once

#include "proxy/exchange.h"

bool trial_run(struct exchange *exchange);
