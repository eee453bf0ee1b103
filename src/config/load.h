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

/* Completes the policy of one level, once its keys have been read, and checks those that clash. */
bool load_finish_policy(const struct reader *reader, const struct level *level,
                        const struct config *config, struct policy *policy);

/* `owner` is the section that has `tls` among its keys. */
bool load_check_tls(const struct reader *reader, const struct place *owner,
                    const struct tls_settings *tls);
