/* Admits one listener's connections within the process's limit, and drains them. */
#include "h1/server.h"

#include "h1/session.h"
#include "observe/metrics.h"
#include "tls/server.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_uint_fast64_t last_client_id;

static struct session *session_at(struct list *node)
{
    return CONTAINER_OF(node, struct session, link);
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
    if (!h1_server_admit(server)) {
        h1_server_refuse(server, fd, REFUSAL_CONNECTION_LIMIT);
        return;
    }
    struct session *session = session_new(server, fd);
    if (!session) {
        h1_server_undo_admission();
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
    bool has_room = h1_server_count_refused();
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

bool h1_server_can_reopen(const struct stream *stream)
{
    const struct session *session = h1_session_of(stream);
    return session && !session->connection.socket.tls;
}

void h1_server_reopen(struct stream *stream, struct tls *tls)
{
    struct session *session = h1_session_of(stream);
    struct h1_connection *connection = &session->connection;
    fd_budget_end_request(session->server->budget);
    if (tls) {
        buffer_release(&connection->input);
    }
    h1_connection_reset(connection);
    connection->tunnel = false;
    connection->write_framing = H1_FRAMING_LENGTH;
    connection->socket.owner = &session->task;
    h1_session_begin(session, tls);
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
