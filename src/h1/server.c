/* A client's connection between and around its requests: one function for each state. */
#include "h1/server.h"

#include "h1/connection.h"
#include "h1/encode.h"
#include "observe/metrics.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* A client that has just connected is about to send its request, so a drain waits this long. */
#define NEWCOMER_US (500 * MILLISECOND_US)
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
    SESSION_SERVING, /* the service has the stream */
    SESSION_FLUSHING,
    SESSION_LINGERING,
};

struct session {
    struct h1_connection connection;
    struct task task;
    struct client client;
    struct list link;
    struct h1_server *server;
    int64_t since_us;
    uint8_t state;   /* enum session_state */
    uint8_t version; /* of the request */
    bool refused;    /* for its address or for a limit, and so not counted as a connection */
};

static atomic_uint_fast64_t last_client_id;
static atomic_int refused_count;

static struct session *session_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct session, connection.stream);
}

static void enter(struct session *session, enum session_state state)
{
    session->state = (uint8_t)state;
    session->since_us = loop_now_us();
}

static void session_free(struct session *session)
{
    struct h1_server *server = session->server;
    if (session->refused) {
        atomic_fetch_sub(&refused_count, 1);
    } else {
        metric_add(METRIC_CLIENT_CONNECTIONS, -1);
    }
    server->service->on_close(server->service, &session->client);
    h1_connection_fini(&session->connection);
    task_fini(&session->task);
    list_remove(&session->link);
    free(session);
    if (server->drained && h1_server_is_empty(server)) {
        task_wake(server->drained);
    }
}

/* False when the state has lasted that long. */
static bool wait_for(struct session *session, int64_t limit_us)
{
    task_wake_at(&session->task, time_min(session->since_us + limit_us, NEVER_US));
    return loop_now_us() < session->since_us + limit_us;
}

static void refuse(struct session *session, enum refusal refusal, const char *cause)
{
    session->state = SESSION_SERVING;
    session->version = 11;
    session->connection.keep_alive = false;
    buffer_release(&session->connection.input);
    struct service *service = session->server->service;
    service->on_refusal(service, &session->connection.stream, refusal, cause);
}

static void serve(struct session *session, struct head *request)
{
    struct h1_connection *connection = &session->connection;
    struct service *service = session->server->service;
    session->state = SESSION_SERVING;
    session->version = (uint8_t)request->version;
    connection->head_only = str_equal(request->method, STR("HEAD"));
    /* Bytes that follow a refused CONNECT were meant for the tunnel, and are no request. */
    connection->keep_alive = !str_equal(request->method, STR("CONNECT"));
    h1_begin_reading(connection, request);
    service->on_request(service, &connection->stream, &session->client, request);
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

/* Each state's function returns false when the connection is to be closed. */

static bool await_head(struct session *session)
{
    const struct h1_server *server = session->server;
    if (session->state != SESSION_READING && has_begun(&session->connection)) {
        enter(session, SESSION_READING);
    }
    if (session->state == SESSION_IDLE) {
        return !server->drained && wait_for(session, server->limits.idle_us);
    }
    if (session->state == SESSION_NEW) {
        return wait_for(session, server->drained ? NEWCOMER_US : server->limits.head_timeout_us);
    }
    if (!wait_for(session, server->limits.head_timeout_us)) {
        refuse(session, REFUSAL_HEAD_TIMEOUT, NULL);
    }
    return true;
}

static bool run_reading(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    connection->max_head = (uint32_t)session->server->limits.max_head;
    struct h1_parsed parsed;
    enum stream_status status = h1_read_section(connection, parse_request, &parsed);
    if (status == STREAM_AGAIN) {
        return await_head(session);
    }
    if (parsed.verdict == H1_COMPLETE) {
        serve(session, parsed.head);
    } else if (status == STREAM_OK) {
        refuse(session, refusal_for(parsed.verdict), parsed.cause);
    } else if (status == STREAM_END && has_begun(connection)) {
        refuse(session, REFUSAL_MALFORMED, "the connection closed inside the request's head");
    } else {
        return false;
    }
    return true;
}

static bool run_lingering(struct session *session)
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
    bool brief = session->refused || session->server->drained;
    return (status == STREAM_OK || status == STREAM_AGAIN) &&
           wait_for(session, brief ? SHORT_LINGER_US : LINGER_US);
}

static bool start_closing(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    bool unread =
        connection->reading != H1_AT_END || connection->input || connection->socket.readable;
    if (!unread || connection->eof) {
        return false;
    }
    enter(session, SESSION_LINGERING);
    return run_lingering(session);
}

static bool run_flushing(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    enum stream_status status = h1_flush(&connection->stream);
    if (status != STREAM_OK) {
        return status == STREAM_AGAIN && wait_for(session, session->server->limits.idle_us);
    }
    if (connection->writing != H1_AT_END) {
        return false;
    }
    if (!connection->keep_alive) {
        return start_closing(session);
    }
    h1_connection_reset(connection);
    enter(session, SESSION_IDLE);
    if (connection->input || connection->socket.readable) {
        /* On the next turn, so that a long pipeline cannot hold the loop. */
        task_yield(&session->task);
        return true;
    }
    return await_head(session);
}

static void run(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, task);
    bool alive = true;
    if (session->state < SESSION_SERVING) {
        alive = run_reading(session);
    } else if (session->state == SESSION_FLUSHING) {
        alive = run_flushing(session);
    } else if (session->state == SESSION_LINGERING) {
        alive = run_lingering(session);
    }
    if (!alive) {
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
        head.last = head.last || !connection->keep_alive || session->server->drained ||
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
    list_append(&server->sessions, &session->link);
    enter(session, SESSION_NEW);
    return session;
}

void h1_server_accept(struct h1_server *server, int fd, bool loopback)
{
    if (!metric_reserve(METRIC_CLIENT_CONNECTIONS, 1, server->limits.max_connections)) {
        h1_server_refuse(server, fd, REFUSAL_CONNECTION_LIMIT);
        return;
    }
    struct session *session = session_new(server, fd);
    if (!session) {
        metric_add(METRIC_CLIENT_CONNECTIONS, -1);
        return;
    }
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
    if (atomic_fetch_add(&refused_count, 1) >= MAX_REFUSED || refusal == REFUSAL_SHORTAGE) {
        session->connection.socket.readable = true;
        h1_fill(&session->connection);
        h1_flush(&session->connection.stream);
        session_free(session);
    }
}

void h1_server_init(struct h1_server *server, struct service *service)
{
    *server = (struct h1_server){.service = service};
    list_init(&server->sessions);
}

void h1_server_fini(struct h1_server *server)
{
    server->drained = NULL;
    LIST_EACH (node, &server->sessions) {
        session_free(CONTAINER_OF(node, struct session, link));
    }
}

void h1_server_drain(struct h1_server *server, struct task *drained)
{
    server->drained = drained;
    LIST_EACH (node, &server->sessions) {
        task_wake(&CONTAINER_OF(node, struct session, link)->task);
    }
    task_wake(drained);
}

bool h1_server_is_empty(const struct h1_server *server)
{
    return list_is_empty(&server->sessions);
}
