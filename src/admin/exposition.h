/* Every metric, with its type and help, in the Prometheus text format. */
#pragma once

#include "admin/history.h"

#include <event2/buffer.h>

#define EXPOSITION_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* False when memory is short. */
bool exposition_write(const struct ledger *ledger, struct evbuffer *out);
