/* Admits clients by their address, and joins the wire protocol to the proxy. */
#include "daemon/entrance.h"

#include <stdlib.h>

static void on_client(struct acceptor *acceptor, int fd, const struct address *peer, bool exhausted)
{
    struct entrance *entrance = CONTAINER_OF(acceptor, struct entrance, acceptor);
    if (exhausted) {
        h1_server_refuse(&entrance->server, fd, REFUSAL_SHORTAGE);
        pool_close_idle(&entrance->intake.proxy->pool);
    } else if (peer->any.sa_family != AF_UNIX &&
               !cidr_list_contains(&entrance->intake.listener->allow_clients, peer)) {
        h1_server_refuse(&entrance->server, fd, REFUSAL_CLIENT_DENIED);
    } else {
        h1_server_accept(&entrance->server, fd, address_is_loopback(peer));
    }
}

struct entrance *entrance_new(const struct port *port, struct proxy *proxy)
{
    struct entrance *entrance = calloc(1, sizeof *entrance);
    if (entrance) {
        list_init(&entrance->link);
        entrance->port = port;
        intake_init(&entrance->intake, proxy, port->mark);
        h1_server_init(&entrance->server, &entrance->intake.service);
    }
    return entrance;
}

static void stop_accepting(struct entrance *entrance)
{
    if (entrance->accepting) {
        acceptor_fini(&entrance->acceptor);
        entrance->accepting = false;
    }
}

void entrance_free(struct entrance *entrance)
{
    stop_accepting(entrance);
    h1_server_fini(&entrance->server);
    intake_fini(&entrance->intake);
    list_remove(&entrance->link);
    free(entrance);
}

void entrance_open(struct entrance *entrance, struct plan *plan, bool shared)
{
    const struct config *config = plan->config;
    intake_configure(&entrance->intake, plan, entrance->port->listener);
    entrance->server.limits = (struct h1_server_limits){
        .max_connections = config->process.max_connections,
        .max_head = (size_t)config->process.max_head,
        .head_timeout_us = config->process.client_head_timeout_us,
        .idle_us = config->defaults.timeouts.idle_us,
    };
    if (!entrance->accepting) {
        acceptor_init(&entrance->acceptor, entrance->port->fd, shared, on_client);
        entrance->accepting = true;
    }
}

void entrance_drain(struct entrance *entrance, struct task *drained)
{
    stop_accepting(entrance);
    entrance->port = NULL;
    h1_server_drain(&entrance->server, drained);
}
