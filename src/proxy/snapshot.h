/* A configuration made ready to serve. A request keeps the snapshot that it began under. */
#pragma once

#include "config/config.h"
#include "upstream/endpoint.h"
#include "upstream/registry.h"

struct listed_upstream {
    struct upstream *state;
    struct tls_context *tls;
    struct endpoint *replicas; /* one for each url */
};

struct snapshot {
    atomic_int references;
    struct config *config;
    bool owns_config;
    struct registry *registry;
    struct listed_upstream *listed; /* in the order of config->upstreams */
    struct tls_context *unlisted_tls;
    uint64_t unlisted_variant;
};

/*
 * Reads the TLS files, and changes nothing that a request can see. Takes over `config`. `file` is
 * where that came from, or NULL.
 */
struct snapshot *snapshot_new(struct config *config, const char *file, struct registry *registry,
                              struct error *error);

/* Gives each upstream's budget, breaker and limits this snapshot's settings. */
void snapshot_activate(const struct snapshot *snapshot);

/* The caller takes the config over, and frees it after the snapshot has gone. */
struct config *snapshot_disown_config(struct snapshot *snapshot);

struct snapshot *snapshot_hold(struct snapshot *snapshot);

/* Takes NULL. */
void snapshot_release(struct snapshot *snapshot);
