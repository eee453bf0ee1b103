/* The process's listening sockets. They outlive reloads, and all workers accept on each. */
#pragma once

#include "base/list.h"
#include "config/config.h"

struct port {
    struct list link;
    struct table_entry by_address;
    int fd;
    uint32_t mark; /* random; names the listener in Via */
    struct address address;
    char address_text[ADDRESS_TEXT_SIZE];
    char *systemd_name; /* of one that systemd passed, which stays open even while unused */
    const struct listener_config *config; /* NULL while unused */
    bool logged;                          /* its `listening` line has been written */
};

struct ports {
    struct list all;  /* systemd's come first */
    struct table own; /* those that the daemon bound itself, by address */
};

/* Takes in the sockets that systemd passed. Needs ports_fini even after a failure. */
bool ports_init(struct ports *ports, struct error *error);
void ports_fini(struct ports *ports);

/* Opens the ports that `config` needs and that are not open yet. It closes none. */
bool ports_open(struct ports *ports, const struct config *config, struct error *error);

/* Gives each port its listener's or the admin's settings. With no `config`, all are unused. */
void ports_assign(struct ports *ports, const struct config *config);

/* No worker may be accepting on the ports that these close. The first keeps systemd's open. */
void ports_close_removed(struct ports *ports);
void ports_close_unused(struct ports *ports);

static inline struct port *port_at(const struct list *node)
{
    return CONTAINER_OF(node, struct port, link);
}
