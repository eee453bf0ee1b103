/* The read-only admin listener, on the calling thread's loop. */
#pragma once

#include "config/config.h"
#include "upstream/registry.h"

struct admin;

/* Accepts on its own duplicate of the listening `fd`. It copies `allow_clients`. */
struct admin *admin_new(int fd, const struct cidr_list *allow_clients, struct registry *registry,
                        struct error *error);

/* Takes NULL. */
void admin_free(struct admin *admin);

/* False, with nothing changed, when memory is short. */
bool admin_set_allowed(struct admin *admin, const struct cidr_list *allow_clients);

/* The proxy's listeners, for /status. It copies each, and leaves it out when memory is short. */
void admin_clear_listeners(struct admin *admin);
void admin_add_listener(struct admin *admin, const struct listener_config *config,
                        const struct address *address);

/* What /readyz says; false at first. */
void admin_set_ready(struct admin *admin, bool ready);
