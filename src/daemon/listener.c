/* Admits clients by their address, and joins the wire protocol to the proxy. */
#include "daemon/listener.h"

#include <stdlib.h>

static bool admits(const struct listener_config *config, int fd, const struct address *peer)
{
    return (peer->any.sa_family == AF_UNIX || cidr_list_contains(&config->allow_clients, peer)) &&
           (!config->admits || config->admits(fd, peer));
}

static void on_client(struct acceptor *acceptor, int fd, const struct address *peer)
{
    struct listener *listener = CONTAINER_OF(acceptor, struct listener, acceptor);
    if (!admits(listener->intake.listener, fd, peer)) {
        h1_server_refuse(&listener->http1, fd, REFUSAL_CLIENT_DENIED);
    } else {
        h1_server_accept(&listener->http1, fd, address_is_loopback(peer));
    }
}

static void on_http2(struct h1_server *server, struct socket *socket, struct client *client,
                     struct str input)
{
    h2_server_adopt(&CONTAINER_OF(server, struct listener, http1)->http2, socket, client, input);
}

struct listener *listener_new(const struct port *port, struct proxy *proxy,
                              struct fd_budget *budget)
{
    struct listener *listener = calloc(1, sizeof *listener);
    if (listener) {
        list_init(&listener->link);
        listener->port = port;
        intake_init(&listener->intake, proxy, port->mark);
        h1_server_init(&listener->http1, &listener->intake.service, budget);
        listener->http1.on_http2 = on_http2;
        h2_server_init(&listener->http2, &listener->http1);
    }
    return listener;
}

static void stop_accepting(struct listener *listener)
{
    if (listener->accepting) {
        acceptor_fini(&listener->acceptor);
        listener->accepting = false;
    }
}

void listener_free(struct listener *listener)
{
    stop_accepting(listener);
    h1_server_fini(&listener->http1);
    h2_server_fini(&listener->http2);
    intake_fini(&listener->intake);
    list_remove(&listener->link);
    free(listener);
}

void listener_open(struct listener *listener, struct snapshot *snapshot, enum acceptor_mode mode)
{
    const struct config *config = snapshot->config;
    intake_configure(&listener->intake, snapshot, listener->port->config);
    listener->http1.limits = (struct h1_server_limits){
        .max_connections = config->process.max_connections,
        .max_head = (size_t)config->process.max_head,
        .head_timeout_us = config->process.client_head_timeout_us,
        .idle_us = config->defaults.timeouts.idle_us,
    };
    listener->http1.tls = snapshot->keys.listeners[listener->port->config - config->listeners];
    listener->http2.forward = !listener->port->config->upstream;
    if (!listener->accepting) {
        acceptor_init(&listener->acceptor, listener->port->fd, mode, listener->http1.budget,
                      on_client);
        listener->accepting = true;
    }
}

void listener_shed_idle(struct listener *listener)
{
    h1_server_shed_idle(&listener->http1);
    h2_server_wake(&listener->http2);
}

void listener_drain(struct listener *listener, struct task *task)
{
    stop_accepting(listener);
    listener->port = NULL;
    h1_server_drain(&listener->http1, task);
    h2_server_wake(&listener->http2);
}

void listener_sweep(struct listener *listener)
{
    if (h1_server_is_empty(&listener->http1) && h2_server_is_empty(&listener->http2)) {
        listener_free(listener);
    } else if (listener->intake.snapshot && !h1_server_expects_requests(&listener->http1) &&
               !h2_server_expects_requests(&listener->http2)) {
        /* Otherwise one long stream would keep a whole config in memory. */
        intake_configure(&listener->intake, NULL, NULL);
    }
}
