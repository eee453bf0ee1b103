/* The JSON of /status, from which the page and `retryd status` draw all that they show. */
#pragma once

#include "admin/scrape.h"

/* Adds the start of it to `out`, and returns the rest. NULL when memory is short. */
struct scrape *status_start(const struct history *history, bool ready, struct evbuffer *out);
