/* The JSON of /status, from which the page and `retryd status` draw all that they show. */
#pragma once

#include "admin/history.h"

#include <event2/buffer.h>

/* False when memory is short. */
bool report_write(const struct ledger *ledger, bool ready, struct evbuffer *out);
