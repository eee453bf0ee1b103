/* A listener as /status shows it, with a command that sends a first request through it. */
#pragma once

#include "config/config.h"

#include <jansson.h>

/* NULL when memory is short. */
json_t *listener_json(const struct listener_config *config, const struct address *address);
