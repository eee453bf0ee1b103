/* Admits one listener's connections within the process's limit, and drains them. */
#include "h1/server.h"

#include "base/quota.h"
#include "h1/session.h"
#include "observe/metrics.h"
#include "tls/server.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    /* Refused connections that may linger on top of max_connections. */
    MAX_REFUSED = 256
};

static atomic_uint_fast64_t last_client_id;
static struct quota admitted_connections;
static atomic_int refused_count;

static struct session *session_at(struct list *node)
{
    return CONTAINER_OF(node, struct session, link);
}

static void report_to_drain(const struct h1_server *server)
{
    if (server->draining) {
        task_wake(server->draining);
    }
}

void h1_session_report_to_drain(const struct session *session)
{
    report_to_drain(session->server);
}

static void let_go(struct h1_server *server, struct client *client)
{
    fd_budget_remove_connection(server->budget);
    server->service->on_close(server->service, client);
    report_to_drain(server);
}

void h1_server_dismiss(struct h1_server *server, struct client *client)
{
    quota_give_back(&admitted_connections, 1);
    metric_add(METRIC_CLIENT_CONNECTIONS, -1);
    let_go(server, client);
}

static void discard(struct session *session)
{
    task_fini(&session->task);
    list_remove(&session->link);
    free(session);
}

void h1_session_free(struct session *session)
{
    struct h1_server *server = session->server;
    fd_budget_stop_waiting(server->budget, &session->waiter);
    if (session->refused) {
        atomic_fetch_sub(&refused_count, 1);
        let_go(server, &session->client);
    } else {
        h1_server_dismiss(server, &session->client);
    }
    free(session->request);
    h1_connection_fini(&session->connection);
    discard(session);
}

void h1_session_hand_over(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    session->server->on_http2(session->server, &connection->socket, &session->client,
                              buffer_bytes(connection->input));
    buffer_release(&connection->input);
    discard(session);
}

static struct session *session_new(struct h1_server *server, int fd)
{
    struct session *session = calloc(1, sizeof *session);
    struct tls *tls = server->tls ? tls_accept(server->tls, fd, STR("")) : NULL;
    if (!session || (server->tls && !tls)) {
        close(fd);
    } else if (h1_session_init(session, server, fd)) {
        session->client = (struct client){.id = atomic_fetch_add(&last_client_id, 1) + 1, .fd = fd};
        fd_budget_add_connection(server->budget);
        list_append(&server->sessions, &session->link);
        h1_session_begin(session, tls);
        return session;
    }
    tls_free(tls, false);
    free(session);
    return NULL;
}

void h1_server_accept(struct h1_server *server, int fd, bool loopback)
{
    if (!quota_take(&admitted_connections, 1, server->limits.max_connections)) {
        h1_server_refuse(server, fd, REFUSAL_CONNECTION_LIMIT);
        return;
    }
    struct session *session = session_new(server, fd);
    if (!session) {
        quota_give_back(&admitted_connections, 1);
        return;
    }
    metric_add(METRIC_CLIENT_CONNECTIONS, 1);
    session->client.loopback = loopback;
}

/* Over TLS an answer costs a handshake, which only a client that is allowed here is worth. */
void h1_server_refuse(struct h1_server *server, int fd, enum refusal refusal)
{
    metric_add(METRIC_CONNECTIONS_REFUSED, 1);
    struct session *session = session_new(server, fd);
    if (!session) {
        return;
    }
    session->refused = true;
    bool has_room = atomic_fetch_add(&refused_count, 1) < MAX_REFUSED;
    if (server->tls && has_room && refusal == REFUSAL_CONNECTION_LIMIT) {
        tls_decline_http2(session->connection.socket.tls);
        return;
    }
    h1_session_refuse(session, refusal, NULL);
    if (server->tls) {
        h1_session_free(session);
    } else if (!has_room) {
        session->connection.socket.readable = true;
        h1_fill(&session->connection);
        h1_flush(&session->connection.stream);
        h1_session_free(session);
    }
}

void h1_server_init(struct h1_server *server, struct service *service, struct fd_budget *budget)
{
    *server = (struct h1_server){.service = service, .budget = budget};
    list_init(&server->sessions);
}

void h1_server_fini(struct h1_server *server)
{
    server->draining = NULL;
    LIST_EACH (node, &server->sessions) {
        h1_session_free(session_at(node));
    }
}

void h1_server_shed_idle(struct h1_server *server)
{
    LIST_EACH (node, &server->sessions) {
        if (session_at(node)->state == SESSION_IDLE) {
            task_wake(&session_at(node)->task);
        }
    }
}

void h1_server_drain(struct h1_server *server, struct task *task)
{
    server->draining = task;
    LIST_EACH (node, &server->sessions) {
        session_at(node)->connection.keep_alive = false;
        task_wake(&session_at(node)->task);
    }
    task_wake(task);
}

bool h1_server_expects_requests(const struct h1_server *server)
{
    LIST_EACH (node, &server->sessions) {
        const struct session *session = session_at(node);
        bool may_reopen = session->client.interception && session->connection.tunnel;
        if (session->state <= SESSION_WAITING || may_reopen) {
            return true;
        }
    }
    return false;
}

bool h1_server_is_empty(const struct h1_server *server)
{
    return list_is_empty(&server->sessions);
}
