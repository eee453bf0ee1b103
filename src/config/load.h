/* The stages of config_load that have files of their own. */
#pragma once

#include "config/config.h"
#include "config/reader.h"

/* The name of the upstream that --upstream makes. */
#define FLAG_UPSTREAM_NAME "default"

/* `url` is the value of --upstream, or NULL. */
bool load_upstreams(const struct reader *reader, const struct place *top, const char *url,
                    struct config *config);

/* Needs the upstreams. */
bool load_listeners(const struct reader *reader, const struct place *top,
                    const struct config_source *source, struct config *config);
