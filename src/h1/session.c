/* A client's connection between and around its requests: one function for each state. */
#include "h1/session.h"

#include "h1/encode.h"
#include "io/deadline.h"

#include <stdlib.h>

/* A client that has just connected is about to send its request, so a drain waits this long. */
#define FIRST_REQUEST_US (500 * MILLISECOND_US)
/* Closing on unread input resets the connection, which can destroy the response on its way. */
#define LINGER_US (10 * SECOND_US)
#define SHORT_LINGER_US (500 * MILLISECOND_US)
#define PROMPT_CLOSE_US (2 * SECOND_US)

enum {
    LINGER_READS_A_TURN = 16
};

static struct session *session_of(struct stream *stream)
{
    return CONTAINER_OF(stream, struct session, connection.stream);
}

static void enter(struct session *session, enum session_state state)
{
    session->state = (uint8_t)state;
    session->since_us = loop_now_us();
}

/* Whether it has been in its state for that long. If not, the task will run when it has. */
static bool has_timed_out(struct session *session, int64_t limit_us)
{
    return task_is_due(&session->task, session->since_us + limit_us);
}

void h1_session_refuse(struct session *session, enum refusal refusal, const char *cause)
{
    session->state = SESSION_REFUSING;
    session->version = 11;
    session->connection.keep_alive = false;
    buffer_release(&session->connection.input);
    struct service *service = session->server->service;
    service->on_refusal(service, &session->connection.stream, refusal, cause);
    h1_server_report_to_drain(session->server);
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
    h1_server_report_to_drain(session->server);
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
    HAND_OVER, /* it speaks HTTP/2 */
};

static enum fate close_after(struct session *session, int64_t limit_us)
{
    return has_timed_out(session, limit_us) ? CLOSE : STAY_OPEN;
}

/* Whether the connection should end with this response. A pinned one would lose its login. */
static bool must_close(const struct session *session)
{
    const struct h1_server *server = session->server;
    return server->draining || (fd_budget_is_crowded(server->budget) && !session->client.pinned);
}

/* A request whose client leaves during the wait is never sent. */
static enum fate run_waiting(struct session *session)
{
    struct h1_server *server = session->server;
    bool hung_up = session->connection.socket.hung_up;
    bool abandoned = hung_up && !list_is_empty(&session->waiter.link);
    if (!abandoned && fd_budget_start_request(server->budget, &session->waiter)) {
        serve(session);
    } else if (hung_up || has_timed_out(session, server->limits.idle_us)) {
        fd_budget_stop_waiting(server->budget, &session->waiter);
        h1_session_refuse(session, REFUSAL_SHORTAGE, NULL);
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
        return server->draining ? CLOSE : close_after(session, h1_server_idle_limit_us(server));
    }
    if (session->state == SESSION_NEW) {
        return close_after(session,
                           server->draining ? FIRST_REQUEST_US : server->limits.head_timeout_us);
    }
    if (has_timed_out(session, server->limits.head_timeout_us)) {
        h1_session_refuse(session, REFUSAL_HEAD_TIMEOUT, NULL);
    }
    return STAY_OPEN;
}

static void report_bad_handshake(struct session *session, enum handshake_fault how,
                                 const char *cause)
{
    struct service *service = session->server->service;
    service->on_bad_handshake(service, &session->client, how, cause);
}

/*
 * Some clients check a certificate only after the handshake, and refuse it by hanging up. Another
 * retryd refuses by an alert, and hangs up when it only came to see the certificate.
 */
static void note_early_close(struct session *session)
{
    const struct tls *tls = session->connection.socket.tls;
    if (tls && !tls_peer_is_retryd(tls) && session->state <= SESSION_NEW &&
        session->connection.stream.failure != FAILURE_SHORTAGE &&
        loop_now_us() < session->since_us + PROMPT_CLOSE_US) {
        report_bad_handshake(session, HANDSHAKE_ABANDONED, "the client closed without a request");
    }
}

/* HTTP/2's preface is made to be refused as a request, so only a refusal needs a second look. */
static bool opens_as_http2(const struct session *session)
{
    const struct h1_connection *connection = &session->connection;
    if (connection->socket.tls) {
        return session->version == 0 && str_equal(tls_protocol(connection->socket.tls), STR("h2"));
    }
    return session->version == 0 &&
           str_starts_with(buffer_bytes(connection->input), STR("PRI * HTTP/2.0\r\n"));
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
    if (status == STREAM_OK && opens_as_http2(session)) {
        return HAND_OVER;
    }
    if (status == STREAM_OK) {
        h1_session_refuse(session, refusal_for(parsed.verdict), parsed.cause);
    } else if (status == STREAM_END && has_begun(connection)) {
        h1_session_refuse(session, REFUSAL_MALFORMED,
                          "the connection closed inside the request's head");
    } else {
        note_early_close(session);
        return CLOSE;
    }
    return STAY_OPEN;
}

/* ---- The TLS handshake ---- */

static enum fate on_handshake_failed(struct session *session)
{
    struct socket *socket = &session->connection.socket;
    const char *cause = NULL;
    enum failure failure = tls_failure(socket->tls, &cause);
    if (tls_met_plain_http(socket->tls)) {
        tls_free(socket->tls, false);
        socket->tls = NULL;
        h1_session_refuse(session, REFUSAL_MALFORMED, "this listener takes only TLS; use https://");
        return STAY_OPEN;
    }
    if (failure == FAILURE_RESET) {
        note_early_close(session);
    } else if (failure != FAILURE_SHORTAGE) {
        report_bad_handshake(session, HANDSHAKE_FAILED, cause);
    }
    return CLOSE;
}

static enum fate run_handshaking(struct session *session)
{
    const struct h1_server *server = session->server;
    struct socket *socket = &session->connection.socket;
    int result = tls_handshake(socket->tls);
    if (result == IO_FAILED) {
        return on_handshake_failed(session);
    }
    if (result == IO_AGAIN) {
        bool brief = server->draining || session->refused;
        if (!has_timed_out(session, brief ? FIRST_REQUEST_US : server->limits.head_timeout_us)) {
            return STAY_OPEN;
        }
        report_bad_handshake(session, HANDSHAKE_STALLED, "the handshake took too long");
        return CLOSE;
    }
    /* A request may have come with the handshake's end, and would cause no further event. */
    socket->readable = true;
    if (session->refused) {
        h1_session_refuse(session, REFUSAL_CONNECTION_LIMIT, NULL);
        return STAY_OPEN;
    }
    enter(session, SESSION_NEW);
    return run_reading(session);
}

/* ---- After a response ---- */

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
    bool brief = session->refused || must_close(session);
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
        h1_server_dismiss_refused(server, &session->client);
    } else {
        h1_server_dismiss(server, &session->client);
    }
    free(session->request);
    h1_connection_fini(&session->connection);
    discard(session);
}

static void hand_over(struct session *session)
{
    struct h1_connection *connection = &session->connection;
    session->server->on_http2(session->server, &connection->socket, &session->client,
                              buffer_bytes(connection->input));
    buffer_release(&connection->input);
    discard(session);
}

static void run(struct task *task)
{
    struct session *session = CONTAINER_OF(task, struct session, task);
    enum fate fate = STAY_OPEN;
    if (session->state == SESSION_HANDSHAKING) {
        fate = run_handshaking(session);
    } else if (session->state <= SESSION_READING) {
        fate = run_reading(session);
    } else if (session->state == SESSION_WAITING) {
        fate = run_waiting(session);
    } else if (session->state == SESSION_FLUSHING) {
        fate = run_flushing(session);
    } else if (session->state == SESSION_LINGERING) {
        fate = run_lingering(session);
    }
    if (fate == CLOSE) {
        h1_session_free(session);
    } else if (fate == HAND_OVER) {
        hand_over(session);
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
        head.last = head.last || !connection->keep_alive || must_close(session) ||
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

static void close_stream(struct stream *stream)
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
    .close = close_stream,
};

bool h1_session_init(struct session *session, struct h1_server *server, int fd)
{
    if (!socket_init(&session->connection.socket, fd, &session->task)) {
        return false;
    }
    task_init(&session->task, run);
    session->connection.stream.ops = &server_ops;
    session->server = server;
    session->waiter.task = &session->task;
    list_init(&session->waiter.link);
    return true;
}

void h1_session_begin(struct session *session, struct tls *tls)
{
    session->connection.socket.tls = tls;
    session->client.secure = tls != NULL;
    session->version = 0;
    enter(session, tls ? SESSION_HANDSHAKING : SESSION_NEW);
    task_wake(&session->task);
}

struct session *h1_session_of(const struct stream *stream)
{
    return stream->ops == &server_ops ? session_of((struct stream *)stream) : NULL;
}
