/*
 * Where spans go. Its upstream is in no registry, so it is not among the users' traffic in any
 * count, log line, page or fleet.
 */
#pragma once

#include "upstream/route.h"

#define TRACES_PATH "/v1/traces"

/* A batch that is stuck this long gives way, so that the next is still sent within ten seconds. */
#define POST_LIMIT_US (8 * SECOND_US)

/* A copy of the settings, which outlives its config. */
struct collector {
    double share;
    char *service_name;
    struct address_list name_servers;
    struct upstream *upstream;
    struct route *route;
};

/* Reads the TLS files. */
struct collector *collector_new(const struct config *config, struct error *error);

/* Takes NULL. No post to it may be under way. */
void collector_free(struct collector *collector);
