/* A client's connection: it hands each request to the service, and ends without losing one. */
#include "h2/server.h"

#include "h2/session.h"
#include "h2/stream.h"
#include "io/deadline.h"

#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>

#define QUIET_US (10 * SECOND_US)
#define MIN_PATIENCE_US (10 * SECOND_US)
/* How long the requests that were on their way when we gave notice may take to come. */
#define NOTICE_US SECOND_US
/* Input to a closed socket resets the connection, which can destroy a response on its way. */
#define LINGER_US (10 * SECOND_US)
#define LINGER_STEP_US (500 * MILLISECOND_US)

enum session_state {
    SESSION_OPEN,
    SESSION_LEAVING,   /* a first GOAWAY has told the client to open no more streams */
    SESSION_FINISHING, /* a second has named the last stream */
    SESSION_LINGERING,
};

struct session {
    struct h2_connection connection;
    struct h2_guard guard;
    struct h2_server *server;
    struct client client;
    struct list link;
    struct list arriving; /* streams whose request is not ready to be served */
    struct list waiting;  /* streams that are, and wait for a descriptor */
    struct list orphans;  /* streams that the service has closed, with a tail left to send */
    struct fd_waiter waiter;
    enum session_state state;
    int64_t since_us;      /* in that state */
    int64_t idle_since_us; /* 0 while it has streams */
    bool must_close; /* its interception has failed, so the client should come back for a tunnel */
    bool half_closed;
};

static struct session *session_of(const struct h2_connection *connection)
{
    return CONTAINER_OF(connection, struct session, connection);
}

static struct h2_stream *first_of(const struct list *queue)
{
    return list_is_empty(queue) ? NULL : CONTAINER_OF(queue->next, struct h2_stream, in_queue);
}

static void enqueue(struct list *queue, struct h2_stream *stream)
{
    list_remove(&stream->in_queue);
    list_append(queue, &stream->in_queue);
    stream->since_us = loop_now_us();
}

static bool has_passed(struct session *session, int64_t since_us, int64_t span_us)
{
    return task_is_due(&session->connection.task, since_us + span_us);
}

static void enter(struct session *session, enum session_state state)
{
    session->state = state;
    session->since_us = loop_now_us();
}

/* ---- Streams ---- */

static enum stream_status write_response(struct stream *base, const struct outgoing *response)
{
    struct h2_stream *stream = h2_stream_of(base);
    struct session *session = session_of(stream->connection);
    /* Elsewhere `last` is about an unread body, which costs HTTP/2 only the stream. */
    session->must_close |=
        response->last && response->status >= 500 && session->client.interception;
    return h2_write_fields(stream, response, h2_encode_response(response));
}

static void close_stream(struct stream *base)
{
    struct h2_stream *stream = h2_stream_of(base);
    struct session *session = session_of(stream->connection);
    if (stream->verdict == H2_SOUND) {
        fd_budget_end_request(session->server->front->budget);
    }
    /* A cut response gets one try at delivering what it has, and no wait. */
    h2_flush(base);
    if (!stream->output_ended) {
        h2_stream_reset(stream, stream->tunnel ? NGHTTP2_CONNECT_ERROR : NGHTTP2_INTERNAL_ERROR);
    } else if (stream->finished) {
        h2_stream_reset(stream, NGHTTP2_NO_ERROR);
    } else {
        enqueue(&session->orphans, stream);
    }
    task_wake(&session->connection.task);
    h2_stream_release(stream);
}

static struct h2_stream *on_stream(struct h2_connection *connection, int32_t id)
{
    static const struct stream_ops ops = {
        H2_SHARED_OPS,
        .write_head = write_response,
        .close = close_stream,
    };
    struct session *session = session_of(connection);
    struct h2_stream *stream =
        session->state < SESSION_FINISHING ? h2_stream_new(connection, &ops) : NULL;
    if (stream) {
        stream->id = id;
        enqueue(&session->arriving, stream);
        session->idle_since_us = 0;
    }
    return stream;
}

static void on_request(struct h2_stream *stream, bool ended)
{
    struct session *session = session_of(stream->connection);
    /* Inside an intercepted tunnel, the CONNECT has said where requests go. */
    bool absolute = session->server->forward && !session->client.interception;
    struct h2_decoded decoded = h2_decode_request(&stream->connection->section, ended, absolute);
    stream->has_head = true;
    stream->heads[0] = decoded.head;
    stream->head_count = 1;
    stream->verdict = decoded.verdict;
    stream->stream.cause = decoded.cause;
    stream->declared = decoded.declared;
    /* A request that promises an empty body is about to end, and then need not be chunked. */
    if (!decoded.head || decoded.declared != 0) {
        enqueue(&session->waiting, stream);
    }
}

static void on_end(struct h2_stream *stream)
{
    struct head *request = stream->head_count > 0 ? stream->heads[0] : NULL;
    if (!request) {
        return;
    }
    if (request->body_length == BODY_UNKNOWN && stream->arrived == 0 && !stream->stream.trailers) {
        h2_note_no_body(request);
    }
    if (stream->declared == 0) {
        enqueue(&session_of(stream->connection)->waiting, stream);
    }
}

static void serve(struct session *session, struct h2_stream *stream)
{
    static const enum refusal refusals[] = {
        [H2_MALFORMED] = REFUSAL_MALFORMED,
        [H2_TOO_LARGE] = REFUSAL_HEAD_TOO_LARGE,
        [H2_NO_MEMORY] = REFUSAL_SHORTAGE,
    };
    struct service *service = session->server->front->service;
    struct head *request = stream->heads[0];
    stream->head_count = 0;
    list_remove(&stream->in_queue);
    stream->owner = &session->connection.task;
    if (stream->verdict == H2_SOUND) {
        service->on_request(service, &stream->stream, &session->client, request);
    } else {
        free(request);
        service->on_refusal(service, &stream->stream, refusals[stream->verdict],
                            stream->stream.cause);
    }
}

static void serve_waiting(struct session *session)
{
    const struct h1_server *front = session->server->front;
    for (struct h2_stream *stream; (stream = first_of(&session->waiting));) {
        if (stream->verdict == H2_SOUND &&
            !fd_budget_start_request(front->budget, &session->waiter)) {
            if (!has_passed(session, stream->since_us, front->limits.idle_us)) {
                return;
            }
            stream->verdict = H2_NO_MEMORY;
        }
        serve(session, stream);
    }
    if (!list_is_empty(&session->waiter.link)) {
        fd_budget_stop_waiting(front->budget, &session->waiter);
    }
}

/* No other frame can pass an unfinished head, so that costs the client its connection. */
static void expire_arrivals(struct session *session)
{
    int64_t limit_us = session->server->front->limits.head_timeout_us;
    struct h2_connection *connection = &session->connection;
    if (!connection->has_settings && has_passed(session, connection->started_us, limit_us)) {
        h2_connection_fail(connection, FAILURE_TIMEOUT, "the preface took too long");
    }
    for (struct h2_stream *stream; (stream = first_of(&session->arriving)) &&
                                   has_passed(session, stream->since_us, limit_us);) {
        if (!stream->has_head) {
            nghttp2_session_terminate_session(connection->session, NGHTTP2_ENHANCE_YOUR_CALM);
            return;
        }
        enqueue(&session->waiting, stream);
    }
}

static void expire_orphans(struct session *session)
{
    LIST_EACH (node, &session->orphans) {
        struct h2_stream *stream = CONTAINER_OF(node, struct h2_stream, in_queue);
        if (has_passed(session, stream->since_us, session->server->front->limits.idle_us)) {
            h2_stream_reset(stream, NGHTTP2_CANCEL);
        }
    }
}

/* ---- The connection's end ---- */

static bool has_idled(struct session *session)
{
    const struct h1_server *front = session->server->front;
    if (session->connection.stream_count > 0) {
        return false;
    }
    if (session->idle_since_us == 0) {
        session->idle_since_us = loop_now_us();
    }
    return has_passed(session, session->idle_since_us, h1_server_idle_limit_us(front));
}

/* RFC 9113, section 6.8: once the PING is answered, every stream that was on its way has come. */
static void shut_down_gracefully(struct session *session)
{
    struct h2_connection *connection = &session->connection;
    nghttp2_session *wire = connection->session;
    if (session->state == SESSION_OPEN &&
        (session->server->front->draining || session->must_close || has_idled(session))) {
        nghttp2_submit_shutdown_notice(wire);
        /* libnghttp2 would let the PING overtake the GOAWAY. */
        h2_connection_produce(connection);
        nghttp2_submit_ping(wire, NGHTTP2_FLAG_NONE, NULL);
        connection->ping_acked = false;
        enter(session, SESSION_LEAVING);
    }
    if (session->state == SESSION_LEAVING &&
        (connection->ping_acked || has_passed(session, session->since_us, NOTICE_US))) {
        nghttp2_submit_goaway(wire, NGHTTP2_FLAG_NONE,
                              nghttp2_session_get_last_proc_stream_id(wire), NGHTTP2_NO_ERROR, NULL,
                              0);
        h2_connection_produce(connection);
        enter(session, SESSION_FINISHING);
    }
    /* A client that does not read would keep even a GOAWAY from leaving. */
    if (session->state == SESSION_FINISHING && has_idled(session)) {
        h2_connection_fail(connection, FAILURE_TIMEOUT, "the connection was idle");
    }
}

static bool has_undelivered_bytes(const struct socket *socket)
{
    int bytes = 0;
    return ioctl(socket->fd, SIOCOUTQ, &bytes) == 0 && bytes > 0;
}

/* Returns whether there is still something to wait for. */
static bool linger(struct session *session)
{
    struct h2_connection *connection = &session->connection;
    struct socket *socket = &connection->socket;
    char unwanted[BUFFER_SIZE];
    ssize_t result = socket_read(socket, unwanted, sizeof unwanted);
    if (result > 0) {
        task_yield(&connection->task);
    }
    if (!session->half_closed && h2_connection_write(connection)) {
        session->half_closed = socket_close_write(socket) != IO_AGAIN;
    }
    if (result == IO_EOF || result == IO_FAILED || connection->unwritable) {
        return false;
    }
    task_wake_at(&connection->task, loop_now_us() + LINGER_STEP_US);
    if (connection->output) {
        return !has_passed(session, connection->liveness.heard_us,
                           connection->liveness.patience_us);
    }
    int64_t lingered_us =
        loop_now_us() - time_max(session->since_us, connection->liveness.heard_us);
    return lingered_us < (has_undelivered_bytes(socket) ? LINGER_US : LINGER_STEP_US);
}

static void session_free(struct session *session)
{
    struct h1_server *front = session->server->front;
    fd_budget_stop_waiting(front->budget, &session->waiter);
    h1_server_dismiss(front, &session->client);
    h2_connection_fini(&session->connection);
    list_remove(&session->link);
    free(session);
}

/* ---- Its life ---- */

static void run_open(struct session *session)
{
    struct h2_connection *connection = &session->connection;
    /* A client may read only when it wants more, and so answer a PING as late as that. */
    connection->liveness.patience_us =
        time_max(session->server->front->limits.idle_us, MIN_PATIENCE_US);
    h2_connection_receive(connection);
    /* Sending is what closes the streams that libnghttp2 has found malformed. */
    if (!list_is_empty(&session->waiting)) {
        h2_connection_produce(connection);
    }
    expire_arrivals(session);
    serve_waiting(session);
    expire_orphans(session);
    h2_connection_produce(connection);
    shut_down_gracefully(session);
    h2_connection_send(connection);
}

static void run(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, connection.task);
    const struct h2_connection *connection = &session->connection;
    h1_server_report_to_drain(session->server->front);
    if (session->state != SESSION_LINGERING) {
        run_open(session);
    }
    if (connection->failure == FAILURE_NONE || connection->stream_count > 0) {
        return;
    }
    if (session->state != SESSION_LINGERING) {
        fd_budget_stop_waiting(session->server->front->budget, &session->waiter);
        enter(session, SESSION_LINGERING);
    }
    if (!linger(session)) {
        session_free(session);
    }
}

void h2_server_adopt(struct h2_server *server, struct socket *socket, struct client *client,
                     struct str input)
{
    static const struct h2_role role = {
        .run = run,
        .on_stream = on_stream,
        .on_head = on_request,
        .on_end = on_end,
        .on_failure = h2_fail_streams,
    };
    struct session *session = calloc(1, sizeof *session);
    if (!session) {
        socket_close(socket);
    }
    if (!session ||
        !h2_connection_init(&session->connection, &role, socket, &session->guard,
                            server->front->limits.max_head) ||
        !h2_session_start(&session->connection)) {
        h1_server_dismiss(server->front, client);
        free(session);
        return;
    }
    session->server = server;
    session->client = *client;
    session->connection.liveness.quiet_us = QUIET_US;
    session->waiter.task = &session->connection.task;
    list_init(&session->waiter.link);
    list_init(&session->arriving);
    list_init(&session->waiting);
    list_init(&session->orphans);
    list_append(&server->sessions, &session->link);
    h2_guard_init(&session->guard, loop_now_us());
    h2_connection_feed(&session->connection, input);
}

void h2_server_init(struct h2_server *server, struct h1_server *front)
{
    *server = (struct h2_server){.front = front};
    list_init(&server->sessions);
}

void h2_server_fini(struct h2_server *server)
{
    LIST_EACH (node, &server->sessions) {
        struct session *session = CONTAINER_OF(node, struct session, link);
        h2_connection_send(&session->connection);
        session_free(session);
    }
}

void h2_server_wake(struct h2_server *server)
{
    LIST_EACH (node, &server->sessions) {
        task_wake(&CONTAINER_OF(node, struct session, link)->connection.task);
    }
}

bool h2_server_expects_requests(const struct h2_server *server)
{
    LIST_EACH (node, &server->sessions) {
        const struct session *session = CONTAINER_OF(node, struct session, link);
        if (session->state < SESSION_FINISHING || !list_is_empty(&session->arriving) ||
            !list_is_empty(&session->waiting)) {
            return true;
        }
    }
    return false;
}

bool h2_server_is_empty(const struct h2_server *server)
{
    return list_is_empty(&server->sessions);
}
