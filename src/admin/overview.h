/* What /status concludes of the process as a whole: its notices, and the one headline. */
#pragma once

#include "admin/scrape.h"

#include <jansson.h>

/* Both take a scrape whose series are ranked, and return NULL when memory is short. */
json_t *notices_json(const struct scrape *scrape, bool ready);
json_t *headline_json(const struct scrape *scrape, const json_t *notices);
