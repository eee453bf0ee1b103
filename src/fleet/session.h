/*
 * This sidecar's session with the fleet's Redis. It joins with its first heartbeat, falls back to
 * its share of each budget when the link breaks, and dials until it can join again. When the
 * sentinels name a new primary while the old one still answers, it moves over with no fallback.
 */
#pragma once

#include "fleet/batch.h"
#include "fleet/locator.h"
#include "upstream/registry.h"

enum session_state {
    SESSION_JOINING, /* upstreams already draw on the fleet, though Redis has not answered yet */
    SESSION_JOINED,
    SESSION_LEAVING, /* a primary that has been replaced, once it has given its last answers */
    SESSION_AWAY,
};

/* Only the fleet's thread uses it. */
struct session {
    const struct fleet_settings *settings;
    struct registry *registry;
    struct task task;
    struct link_setup setup;
    struct locator locator;
    struct primary primary;
    char id[17];

    enum session_state state;
    int size; /* of the fleet, as last known */
    int failures;
    struct link_fault logged;
    int64_t joined_us;
    int64_t next_us; /* of the next heartbeat or, while the link is closed, the next dial */
    struct batch_sender batches;
    struct script_run heartbeat;
    char *sidecars_key;
    bool heartbeat_pending;
};

/* `settings` and `registry` must outlive the session. */
bool session_init(struct session *session, const struct fleet_settings *settings,
                  const struct address_list *dns_servers, struct registry *registry,
                  struct error *error);
void session_fini(struct session *session);

/* Takes over a reference. Connections that are open stay as they are. */
void session_set_tls(struct session *session, struct tls_context *tls);

/* Each sends nothing unless the session has joined. The upstream must be pinned and not locked. */
void session_send_batch(struct session *session, struct upstream *upstream);
void session_send_batches(struct session *session);
