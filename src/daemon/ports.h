/* The process's listening sockets. They outlive reloads, and all workers accept on each. */
#pragma once

#include "base/list.h"
#include "config/config.h"

struct port {
    struct list link;
    int fd;
    uint32_t mark; /* random; names the listener in Via */
    struct address address;
    char *systemd_name; /* of one that systemd passed, which stays open even while unused */
    const struct listener_config *listener; /* NULL while unused */
    bool logged;
};

/* Takes in the sockets that systemd passed. Needs ports_fini even after a failure. */
bool ports_init(struct list *ports, struct error *error);
void ports_fini(struct list *ports);

/* Opens those that `config` needs and lacks, and changes no other. */
bool ports_open(struct list *ports, const struct config *config, struct error *error);

/* Gives each port its listener in `config`, which may be the admin. With NULL, all are unused. */
void ports_assign(struct list *ports, const struct config *config);

/* No worker may be accepting on them. `for_good` closes systemd's too. */
void ports_close_unused(struct list *ports, bool for_good);

static inline struct port *port_at(const struct list *node)
{
    return CONTAINER_OF(node, struct port, link);
}
