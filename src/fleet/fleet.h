/* Shares each upstream's retry budget with other sidecars, through Redis, on its own thread. */
#pragma once

#include "config/config.h"
#include "tls/context.h"
#include "upstream/registry.h"

struct fleet;

/*
 * Does not wait for Redis. From here on, upstreams draw on the fleet. The caller has blocked the
 * signals that it handles. `settings` and `registry` outlive the fleet.
 */
struct fleet *fleet_start(const struct fleet_settings *settings,
                          const struct address_list *dns_servers, struct registry *registry,
                          struct error *error);

/* Copies the name servers for the next lookup of Redis. `fleet` may be NULL. */
void fleet_set_name_servers(struct fleet *fleet, const struct address_list *servers);

/*
 * Holds the context for connections to come. With a rediss:// url, none is made before the first
 * call. Either argument may be NULL.
 */
void fleet_set_tls(struct fleet *fleet, struct tls_context *tls);

/* After RETRY_ASK, from any thread, with the upstream pinned and not locked. Never blocks. */
void fleet_ask(struct fleet *fleet, struct upstream *upstream);

/* For when the process ends: no fleet_ask may be running or follow. `fleet` may be NULL. */
void fleet_stop(struct fleet *fleet);
