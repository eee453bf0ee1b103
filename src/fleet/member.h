/* This sidecar as a member of the fleet: it joins, reports in, falls back and rejoins. */
#pragma once

#include "fleet/link.h"
#include "upstream/registry.h"

enum standing {
    STANDING_STARTING, /* upstreams already draw on the fleet, though Redis has not answered yet */
    STANDING_JOINED,
    STANDING_AWAY,
};

/* It lives on the fleet's thread. */
struct member {
    const struct fleet_settings *settings;
    struct registry *registry;
    struct task task;
    struct link link;
    char id[17];

    enum standing standing;
    int size; /* of the fleet, as last known */
    int failures;
    char logged_cause[LINK_CAUSE_SIZE];
    int64_t joined_us;
    int64_t next_us;        /* of the next heartbeat or, while the link is closed, the next dial */
    int64_t quiet_until_us; /* no warning of differing settings before then */
    struct call heartbeat;
    char *sidecars_key;
    bool beating; /* the heartbeat awaits its reply */
};

/* The pointers outlive it. */
bool member_init(struct member *member, const struct fleet_settings *settings,
                 const struct address_list *dns_servers, struct registry *registry,
                 struct error *error);
void member_fini(struct member *member);
