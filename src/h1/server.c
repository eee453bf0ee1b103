/* A client's connection between and around its requests: one function for each state. */
#include "h1/server.h"

#include "base/quota.h"
#include "h1/connection.h"
#include "h1/encode.h"
#include "observe/metrics.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* A client that has just connected is about to send its request, so a drain waits this long. */
#define NEWCOMER_US (500 * MILLISECOND_US)
/* While others wait for its descriptor, a connection may stay idle for only this long. */
#define CROWDED_IDLE_US SECOND_US
/* Closing on unread input resets the connection, which can destroy the response on its way. */
#define LINGER_US (10 * SECOND_US)
#define SHORT_LINGER_US (500 * MILLISECOND_US)

enum {
    /* Refused connections that may linger on top of max_connections. */
    MAX_REFUSED = 256,
    LINGER_READS_A_TURN = 16,
};

enum session_state {
    SESSION_NEW,
    SESSION_IDLE,
    SESSION_READING,
    SESSION_WAITING,  /* its request waits for a descriptor */
    SESSION_SERVING,  /* the service has the stream */
    SESSION_REFUSING, /* the same, but only to write a refusal */
    SESSION_FLUSHING,
    SESSION_LINGERING,
};

struct session {
    struct h1_connection connection;
    struct task task;
    struct client client;
    struct list link;
    struct h1_server *server;
    struct fd_waiter waiter;
    struct head *request; /* while it waits */
    int64_t since_us;
    uint8_t state;   /* enum session_state */
    uint8_t version; /* of the request */
    bool refused;    /* for its address or for a limit, and so outside max_connections */
};

static atomic_uint_fast64_t last_client_id;
static struct quota admitted_connections;
static atomic_int refused_count;

static struct session *session_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct session, connection.stream);
}

static struct session *session_at(struct list *node)
{
    return CONTAINER_OF(node, struct session, link);
}

static void enter(struct session *session, enum session_state state)
{
    session->state = (uint8_t)state;
    session->since_us = loop_now_us();
}

static void report_to_drain(const struct h1_server *server)
{
    if (server->draining) {
        task_wake(server->draining);
    }
}

static void session_free(struct session *session)
{
    struct h1_server *server = session->server;
    if (session->refused) {
        atomic_fetch_sub(&refused_count, 1);
    } else {
        quota_give_back(&admitted_connections, 1);
        metric_add(METRIC_CLIENT_CONNECTIONS, -1);
    }
    fd_budget_stop_waiting(server->budget, &session->waiter);
    fd_budget_remove_connection(server->budget);
    free(session->request);
    server->service->on_close(server->service, &session->client);
    h1_connection_fini(&session->connection);
    task_fini(&session->task);
    list_remove(&session->link);
    free(session);
    report_to_drain(server);
}

/* Returns whether the state has time left, and has the task run again when it has none. */
static bool wait_for(struct session *session, int64_t limit_us)
{
    task_wake_at(&session->task, time_min(session->since_us + limit_us, NEVER_US));
    return loop_now_us() < session->since_us + limit_us;
}

static void refuse(struct session *session, enum refusal refusal, const char *cause)
{
    session->state = SESSION_REFUSING;
    session->version = 11;
    session->connection.keep_alive = false;
    buffer_release(&session->connection.input);
    struct service *service = session->server->service;
    service->on_refusal(service, &session->connection.stream, refusal, cause);
    report_to_drain(session->server);
}

static void serve(struct session *session)
{
    struct head *request = session->request;
    session->request = NULL;
    struct h1_connection *connection = &session->connection;
    struct service *service = session->server->service;
    session->state = SESSION_SERVING;
    session->version = (uint8_t)request->version;
    connection->head_only = str_equal(request->method, STR("HEAD"));
    /* Bytes that follow a refused CONNECT were meant for the tunnel, and are no request. */
    connection->keep_alive = !str_equal(request->method, STR("CONNECT"));
    h1_begin_reading(connection, request);
    service->on_request(service, &connection->stream, &session->client, request);
    report_to_drain(session->server);
}

static enum refusal refusal_for(enum h1_verdict verdict)
{
    switch (verdict) {
    case H1_TOO_LARGE:
        return REFUSAL_HEAD_TOO_LARGE;
    case H1_BAD_VERSION:
        return REFUSAL_VERSION;
    case H1_NO_MEMORY:
        return REFUSAL_SHORTAGE;
    default:
        return REFUSAL_MALFORMED;
    }
}

static struct h1_parsed parse_request(struct h1_connection *connection)
{
    return h1_parse_request(buffer_bytes(connection->input), connection->max_head,
                            &connection->scanned);
}

/* Some clients end a request with a spare empty line, which does not begin another. */
static bool has_begun(const struct h1_connection *connection)
{
    return connection->input && !str_equal(buffer_bytes(connection->input), STR("\r\n"));
}

/* What each state's function says of the connection. */
enum fate {
    STAY_OPEN,
    CLOSE,
};

static enum fate close_after(struct session *session, int64_t limit_us)
{
    return wait_for(session, limit_us) ? STAY_OPEN : CLOSE;
}

/* Whether the connection should end with this response. A pinned one would lose its login. */
static bool must_make_way(const struct session *session)
{
    const struct h1_server *server = session->server;
    return server->draining || (fd_budget_is_crowded(server->budget) && !session->client.pinned);
}

static int64_t idle_limit_us(const struct h1_server *server)
{
    int64_t limit_us = server->limits.idle_us;
    return fd_budget_is_crowded(server->budget) ? time_min(limit_us, CROWDED_IDLE_US) : limit_us;
}

/* A request whose client leaves during the wait is never sent. */
static enum fate run_waiting(struct session *session)
{
    struct h1_server *server = session->server;
    bool hung_up = session->connection.socket.hung_up;
    bool abandoned = hung_up && !list_is_empty(&session->waiter.link);
    if (!abandoned && fd_budget_start_request(server->budget, &session->waiter)) {
        serve(session);
    } else if (hung_up || !wait_for(session, server->limits.idle_us)) {
        fd_budget_stop_waiting(server->budget, &session->waiter);
        refuse(session, REFUSAL_SHORTAGE, NULL);
    }
    return STAY_OPEN;
}

static enum fate await_head(struct session *session)
{
    const struct h1_server *server = session->server;
    if (session->state != SESSION_READING && has_begun(&session->connection)) {
        enter(session, SESSION_READING);
    }
    if (session->state == SESSION_IDLE) {
        return server->draining ? CLOSE : close_after(session, idle_limit_us(server));
    }
    if (session->state == SESSION_NEW) {
        return close_after(session,
                           server->draining ? NEWCOMER_US : server->limits.head_timeout_us);
    }
    if (!wait_for(session, server->limits.head_timeout_us)) {
        refuse(session, REFUSAL_HEAD_TIMEOUT, NULL);
    }
    return STAY_OPEN;
}

static enum fate run_reading(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    connection->max_head = (uint32_t)session->server->limits.max_head;
    struct h1_parsed parsed;
    enum stream_status status = h1_read_section(connection, parse_request, &parsed);
    if (status == STREAM_AGAIN) {
        return await_head(session);
    }
    if (parsed.verdict == H1_COMPLETE) {
        session->request = parsed.head;
        enter(session, SESSION_WAITING);
        return run_waiting(session);
    }
    if (status == STREAM_OK) {
        refuse(session, refusal_for(parsed.verdict), parsed.cause);
    } else if (status == STREAM_END && has_begun(connection)) {
        refuse(session, REFUSAL_MALFORMED, "the connection closed inside the request's head");
    } else {
        return CLOSE;
    }
    return STAY_OPEN;
}

static enum fate run_lingering(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    enum stream_status status = STREAM_OK;
    for (int i = 0; i < LINGER_READS_A_TURN && status == STREAM_OK; i++) {
        status = h1_fill(connection);
        buffer_release(&connection->input);
    }
    if (status == STREAM_OK) {
        task_yield(&session->task);
    }
    bool brief = session->refused || must_make_way(session);
    bool open = status == STREAM_OK || status == STREAM_AGAIN;
    return open ? close_after(session, brief ? SHORT_LINGER_US : LINGER_US) : CLOSE;
}

static enum fate start_closing(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    bool unread =
        connection->reading != H1_AT_END || connection->input || connection->socket.readable;
    if (!unread || connection->eof) {
        return CLOSE;
    }
    enter(session, SESSION_LINGERING);
    return run_lingering(session);
}

static enum fate run_flushing(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    enum stream_status status = h1_flush(&connection->stream);
    if (status != STREAM_OK) {
        return status == STREAM_AGAIN ? close_after(session, session->server->limits.idle_us)
                                      : CLOSE;
    }
    if (connection->writing != H1_AT_END) {
        return CLOSE;
    }
    if (!connection->keep_alive) {
        return start_closing(session);
    }
    h1_connection_reset(connection);
    enter(session, SESSION_IDLE);
    if (connection->input || connection->socket.readable) {
        /* On the next turn, so that a long pipeline cannot hold the loop. */
        task_yield(&session->task);
        return STAY_OPEN;
    }
    return await_head(session);
}

static void run(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, task);
    enum fate fate = STAY_OPEN;
    if (session->state <= SESSION_READING) {
        fate = run_reading(session);
    } else if (session->state == SESSION_WAITING) {
        fate = run_waiting(session);
    } else if (session->state == SESSION_FLUSHING) {
        fate = run_flushing(session);
    } else if (session->state == SESSION_LINGERING) {
        fate = run_lingering(session);
    }
    if (fate == CLOSE) {
        session_free(session);
    }
}

static enum h1_framing framing_for(const struct session *session, const struct outgoing *response)
{
    if (response->body_length != BODY_UNKNOWN) {
        return H1_FRAMING_LENGTH;
    }
    return session->version == 10 ? H1_FRAMING_UNTIL_CLOSE : H1_FRAMING_CHUNKED;
}

static enum stream_status write_response(struct stream *stream, const struct outgoing *response)
{
    struct session *session = session_of(stream);
    struct h1_connection *connection = &session->connection;
    struct outgoing head = *response;
    if (head.status >= 200 && !connection->tunnel) {
        connection->writing = H1_AT_BODY;
        connection->write_framing = (uint8_t)framing_for(session, response);
        head.last = head.last || !connection->keep_alive || must_make_way(session) ||
                    connection->write_framing == H1_FRAMING_UNTIL_CLOSE;
        connection->keep_alive = !head.last;
    }
    if (h1_reserve_head(connection, &head) != STREAM_OK) {
        return STREAM_FAILED;
    }
    connection->output->end +=
        h1_encode_response(buffer_tail(connection->output), &head, session->version);
    return STREAM_OK;
}

static void take_back(struct stream *stream)
{
    struct session *session = session_of(stream);
    struct h1_connection *connection = &session->connection;
    if (session->state == SESSION_SERVING) {
        fd_budget_end_request(session->server->budget);
    }
    connection->socket.owner = &session->task;
    enter(session, SESSION_FLUSHING);
    if (connection->writing != H1_AT_END) {
        /* A cut response gets one try at delivering what it has, and no wait. */
        session->since_us = -NEVER_US;
    } else if (!connection->keep_alive || connection->reading != H1_AT_END) {
        connection->keep_alive = false;
        connection->writing = H1_AT_FIN;
    }
    task_wake(&session->task);
}

static const struct stream_ops server_ops = {
    H1_SHARED_OPS,
    .write_head = write_response,
    .close = take_back,
};

static struct session *session_new(struct h1_server *server, int fd)
{
    struct session *session = calloc(1, sizeof *session);
    if (!session) {
        close(fd);
        return NULL;
    }
    if (!socket_init(&session->connection.socket, fd, &session->task)) {
        free(session);
        return NULL;
    }
    task_init(&session->task, run);
    session->connection.stream.ops = &server_ops;
    session->client = (struct client){.id = atomic_fetch_add(&last_client_id, 1) + 1, .fd = fd};
    session->server = server;
    session->waiter.task = &session->task;
    list_init(&session->waiter.link);
    fd_budget_add_connection(server->budget);
    list_append(&server->sessions, &session->link);
    enter(session, SESSION_NEW);
    return session;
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
    task_wake(&session->task);
}

void h1_server_refuse(struct h1_server *server, int fd, enum refusal refusal)
{
    metric_add(METRIC_CONNECTIONS_REFUSED, 1);
    struct session *session = session_new(server, fd);
    if (!session) {
        return;
    }
    session->refused = true;
    refuse(session, refusal, NULL);
    if (atomic_fetch_add(&refused_count, 1) >= MAX_REFUSED) {
        session->connection.socket.readable = true;
        h1_fill(&session->connection);
        h1_flush(&session->connection.stream);
        session_free(session);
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
        session_free(session_at(node));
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
        if (session_at(node)->state <= SESSION_WAITING) {
            return true;
        }
    }
    return false;
}

bool h1_server_is_empty(const struct h1_server *server)
{
    return list_is_empty(&server->sessions);
}
