/* Finds the upstream that an operator has named. */
#pragma once

#include "upstream/registry.h"

/*
 * Takes a listed upstream's name, or a URL, which stands for the upstream that a request to it
 * would use. An unlisted host need not have had a request yet. The result is pinned. NULL, with
 * what may have been meant in `error`, when there is none such.
 */
struct upstream *names_pin(struct registry *registry, const struct config *config, const char *name,
                           struct error *error);
