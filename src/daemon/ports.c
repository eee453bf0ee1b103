/* Matches listeners with sockets: ones that are open, ones that systemd passed, or new ones. */
#include "daemon/ports.h"

#include "daemon/systemd.h"
#include "io/listen.h"
#include "io/loop.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static struct port *port_add(struct ports *ports, int fd, struct error *error)
{
    struct port *port = calloc(1, sizeof *port);
    if (!port) {
        close(fd);
        error_set(error, "out of memory");
        return NULL;
    }
    port->fd = fd;
    port->mark = (uint32_t)rng_next(loop_rng());
    list_append(&ports->all, &port->link);
    return port;
}

static void port_close(struct ports *ports, struct port *port)
{
    if (table_find(&ports->own, str_from(port->address_text))) {
        table_remove(&ports->own, &port->by_address);
    }
    if (!port->systemd_name && port->address.any.sa_family == AF_UNIX) {
        unlink(port->address.local.sun_path);
    }
    close(port->fd);
    list_remove(&port->link);
    free(port->systemd_name);
    free(port);
}

/* Takes over `name`. */
static bool adopt(struct ports *ports, int fd, char *name, struct error *error)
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

bool ports_init(struct ports *ports, struct error *error)
{
    *ports = (struct ports){0};
    list_init(&ports->all);
    char **names = NULL;
    int count = systemd_sockets(&names);
    bool adopted = true;
    for (int i = 0; i < count; i++) {
        adopted &= adopt(ports, SYSTEMD_FIRST_FD + i, names[i], error);
    }
    free(names);
    return adopted;
}

void ports_fini(struct ports *ports)
{
    ports_assign(ports, NULL);
    ports_close_unused(ports);
    table_fini(&ports->own);
}

static bool serves(const struct port *port, const struct listener_config *listener)
{
    if (listener->systemd_name) {
        return port->systemd_name && strcmp(port->systemd_name, listener->systemd_name) == 0;
    }
    return address_covers(&port->address, &listener->address) &&
           address_covers(&listener->address, &port->address);
}

/* Returns the next port that serves the listener, after `previous` or from the start. */
static struct port *find_port(const struct ports *ports, const struct listener_config *listener,
                              const struct port *previous)
{
    const struct list *node = previous ? previous->link.next : ports->all.next;
    for (; node != &ports->all && port_at(node)->systemd_name; node = node->next) {
        if (serves(port_at(node), listener)) {
            return port_at(node);
        }
    }
    struct table_entry *entry = previous ? NULL : table_find(&ports->own, str_from(listener->name));
    return entry ? CONTAINER_OF(entry, struct port, by_address) : NULL;
}

static bool open_for(struct ports *ports, const struct listener_config *listener,
                     struct error *error)
{
    if (find_port(ports, listener, NULL)) {
        return true;
    }
    if (listener->systemd_name) {
        return error_set(error,
                         "cannot listen on %s: systemd passed no socket with that "
                         "FileDescriptorName",
                         listener->name);
    }
    int fd = listen_open(&listener->address, error);
    struct port *port = fd >= 0 ? port_add(ports, fd, error) : NULL;
    if (!port) {
        return false;
    }
    port->address = listener->address;
    snprintf(port->address_text, sizeof port->address_text, "%s", listener->name);
    return table_insert(&ports->own, &port->by_address, str_from(port->address_text)) ||
           error_set(error, "out of memory");
}

bool ports_open(struct ports *ports, const struct config *config, struct error *error)
{
    for (size_t i = 0; i < config->listener_count; i++) {
        if (!open_for(ports, &config->listeners[i], error)) {
            return false;
        }
    }
    return !config->admin.name || open_for(ports, &config->admin, error);
}

/* systemd may pass several sockets under one name. Where two listeners fit one, the first wins. */
static void assign(struct ports *ports, const struct listener_config *listener)
{
    for (struct port *port = NULL; (port = find_port(ports, listener, port)) != NULL;) {
        port->config = port->config ? port->config : listener;
    }
}

void ports_assign(struct ports *ports, const struct config *config)
{
    LIST_EACH (node, &ports->all) {
        port_at(node)->config = NULL;
    }
    for (size_t i = 0; config && i < config->listener_count; i++) {
        assign(ports, &config->listeners[i]);
    }
    if (config && config->admin.name) {
        assign(ports, &config->admin);
    }
}

void ports_close_removed(struct ports *ports)
{
    LIST_EACH (node, &ports->all) {
        if (!port_at(node)->config && !port_at(node)->systemd_name) {
            port_close(ports, port_at(node));
        }
    }
}

void ports_close_unused(struct ports *ports)
{
    LIST_EACH (node, &ports->all) {
        if (!port_at(node)->config) {
            port_close(ports, port_at(node));
        }
    }
}
