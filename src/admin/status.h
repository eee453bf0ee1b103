/* The JSON of /status, from which the page and `retryd status` draw all that they show. */
#pragma once

#include "admin/scrape.h"

#include <jansson.h>

/*
 * Adds the start of it to `out`, and returns the rest, or NULL when memory is short. `listeners`
 * may be NULL.
 */
struct scrape *status_start(const struct history *history, bool ready, json_t *listeners,
                            struct evbuffer *out);
