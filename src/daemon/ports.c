/* Matches listeners with sockets: ones that are open, ones that systemd passed, or new ones. */
#include "daemon/ports.h"

#include "daemon/systemd.h"
#include "io/listen.h"
#include "io/loop.h"

#include <stdlib.h>
#include <unistd.h>

static struct port *port_add(struct list *ports, int fd, struct error *error)
{
    struct port *port = calloc(1, sizeof *port);
    if (!port) {
        close(fd);
        error_set(error, "out of memory");
        return NULL;
    }
    port->fd = fd;
    port->mark = (uint32_t)rng_next(loop_rng());
    list_append(ports, &port->link);
    return port;
}

static void port_close(struct port *port)
{
    if (!port->systemd_name && port->address.any.sa_family == AF_UNIX) {
        unlink(port->address.local.sun_path);
    }
    close(port->fd);
    list_remove(&port->link);
    free(port->systemd_name);
    free(port);
}

/* Takes over `name`. */
static bool adopt(struct list *ports, int fd, char *name, struct error *error)
{
    struct port *port = port_add(ports, fd, error);
    if (!port) {
        free(name);
        return false;
    }
    port->systemd_name = name;
    port->address.length = sizeof port->address.local;
    getsockname(fd, &port->address.any, &port->address.length);
    return listen_adopt(fd) ||
           error_set(error, "systemd's socket '%s' is not a listening stream socket", name);
}

bool ports_init(struct list *ports, struct error *error)
{
    list_init(ports);
    char **names = NULL;
    int count = systemd_sockets(&names);
    bool adopted = true;
    for (int i = 0; i < count; i++) {
        adopted &= adopt(ports, SYSTEMD_FIRST_FD + i, names[i], error);
    }
    free(names);
    return adopted;
}

void ports_fini(struct list *ports)
{
    LIST_EACH (node, ports) {
        port_close(port_at(node));
    }
}

static bool serves(const struct port *port, const struct listener_config *listener)
{
    if (listener->systemd_name) {
        return port->systemd_name && strcmp(port->systemd_name, listener->systemd_name) == 0;
    }
    return address_covers(&port->address, &listener->address) &&
           address_covers(&listener->address, &port->address);
}

static bool open_for(struct list *ports, const struct listener_config *listener,
                     struct error *error)
{
    LIST_EACH (node, ports) {
        if (serves(port_at(node), listener)) {
            return true;
        }
    }
    if (listener->systemd_name) {
        return error_set(error,
                         "cannot listen on %s: systemd passed no socket with that "
                         "FileDescriptorName",
                         listener->name);
    }
    int fd = listen_open(&listener->address, error);
    struct port *port = fd >= 0 ? port_add(ports, fd, error) : NULL;
    if (port) {
        port->address = listener->address;
    }
    return port != NULL;
}

bool ports_open(struct list *ports, const struct config *config, struct error *error)
{
    for (size_t i = 0; i < config->listener_count; i++) {
        if (!open_for(ports, &config->listeners[i], error)) {
            return false;
        }
    }
    return !config->admin.name || open_for(ports, &config->admin, error);
}

static const struct listener_config *find_listener(const struct port *port,
                                                   const struct config *config)
{
    for (size_t i = 0; i < config->listener_count; i++) {
        if (serves(port, &config->listeners[i])) {
            return &config->listeners[i];
        }
    }
    return config->admin.name && serves(port, &config->admin) ? &config->admin : NULL;
}

void ports_assign(struct list *ports, const struct config *config)
{
    LIST_EACH (node, ports) {
        port_at(node)->listener = config ? find_listener(port_at(node), config) : NULL;
    }
}

void ports_close_unused(struct list *ports, bool for_good)
{
    LIST_EACH (node, ports) {
        struct port *port = port_at(node);
        if (!port->listener && (for_good || !port->systemd_name)) {
            port_close(port);
        }
    }
}
