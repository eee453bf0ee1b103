/* Moves bytes between the socket and the session, and notices when the connection is over. */
#include "h2/connection.h"

#include <netinet/tcp.h>

enum {
    READ_SIZE = 64 * 1024,
    READS_A_TURN = 4,
    /* Each stream queues a frame or two. More are answers to a peer that sends and never reads. */
    MAX_QUEUED_FRAMES = 8192,
    KEEPALIVE_IDLE_S = 15,
    KEEPALIVE_INTERVAL_S = 5,
    KEEPALIVE_PROBES = 3,
};

/* The kernel's probes find a vanished host between PINGs, and no server counts them. */
static void keep_alive(int fd)
{
    setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &(int){1}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPIDLE, &(int){KEEPALIVE_IDLE_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_S}, sizeof(int));
    setsockopt(fd, IPPROTO_TCP, TCP_KEEPCNT, &(int){KEEPALIVE_PROBES}, sizeof(int));
}

bool h2_connection_init(struct h2_connection *connection, const struct h2_role *role,
                        struct socket *socket, struct h2_guard *guard, size_t max_head)
{
    *connection = (struct h2_connection){
        .role = role,
        .guard = guard,
        .max_head = max_head,
        .liveness.heard_us = loop_now_us(),
        .started_us = loop_now_us(),
    };
    list_init(&connection->streams);
    if (!socket_move(&connection->socket, socket)) {
        return false;
    }
    keep_alive(connection->socket.fd);
    connection->socket.owner = &connection->task;
    connection->socket.readable = true;
    task_init(&connection->task, role->run);
    task_wake(&connection->task);
    return true;
}

void h2_connection_fini(struct h2_connection *connection)
{
    h2_connection_fail(connection, FAILURE_RESET, "the connection was closed");
    nghttp2_session_del(connection->session);
    h2_section_clear(&connection->section);
    buffer_release(&connection->output);
    socket_close(&connection->socket);
    task_fini(&connection->task);
}

void h2_connection_fail(struct h2_connection *connection, enum failure failure, const char *cause)
{
    if (connection->failure != FAILURE_NONE) {
        return;
    }
    connection->failure = failure;
    connection->cause = cause;
    connection->role->on_failure(connection);
    task_wake(&connection->task);
}

static void fail_for_protocol(struct h2_connection *connection)
{
    h2_connection_fail(connection, FAILURE_MALFORMED,
                       connection->has_settings ? "the peer broke the rules of HTTP/2"
                                                : "the peer does not speak HTTP/2");
}

static void fail_for_memory(struct h2_connection *connection)
{
    h2_connection_fail(connection, FAILURE_SHORTAGE, "out of memory");
}

/* ---- Receiving ---- */

/* After such an error libnghttp2 reads no more, but it can still say why. */
static void on_fatal_input(struct h2_connection *connection, ssize_t error)
{
    if (error == NGHTTP2_ERR_NOMEM) {
        fail_for_memory(connection);
        return;
    }
    nghttp2_session_terminate_session(connection->session, error == NGHTTP2_ERR_BAD_CLIENT_MAGIC
                                                               ? NGHTTP2_PROTOCOL_ERROR
                                                               : NGHTTP2_ENHANCE_YOUR_CALM);
    h2_connection_gather(connection);
    fail_for_protocol(connection);
}

void h2_connection_feed(struct h2_connection *connection, struct str input)
{
    nghttp2_session *session = connection->session;
    h2_liveness_on_heard(&connection->liveness, loop_now_us());
    while (input.len > 0 && connection->failure == FAILURE_NONE) {
        size_t size = connection->guard
                          ? h2_guard_inspect(connection->guard, session, input, loop_now_us())
                          : input.len;
        ssize_t result = nghttp2_session_mem_recv(session, (const uint8_t *)input.ptr, size);
        if (result < 0 || nghttp2_session_get_outbound_queue_size(session) > MAX_QUEUED_FRAMES) {
            on_fatal_input(connection, result);
        }
        input = str_skip(input, size);
    }
}

static void on_read_failed(struct h2_connection *connection, ssize_t result)
{
    const struct tls *tls = connection->socket.tls;
    const char *cause = result == IO_EOF ? "the connection closed before the message ended"
                                         : "the connection was reset";
    enum failure failure = tls && result == IO_FAILED ? tls_failure(tls, &cause) : FAILURE_RESET;
    /* The last bytes may have been what the session objects to, which explains more. */
    h2_connection_gather(connection);
    if (connection->sent_error) {
        fail_for_protocol(connection);
    }
    h2_connection_fail(connection, failure, cause);
}

void h2_connection_receive(struct h2_connection *connection)
{
    char data[READ_SIZE];
    for (int reads = 0; connection->failure == FAILURE_NONE; reads++) {
        if (reads == READS_A_TURN) {
            task_yield(&connection->task);
            return;
        }
        ssize_t result = socket_read(&connection->socket, data, sizeof data);
        if (result > 0) {
            h2_connection_feed(connection, (struct str){data, (size_t)result});
        } else if (result == IO_AGAIN && !connection->unwritable) {
            return;
        } else {
            on_read_failed(connection, result);
        }
    }
}

/* ---- Sending ---- */

bool h2_connection_write(struct h2_connection *connection)
{
    while (connection->output && !connection->unwritable) {
        ssize_t result = socket_write(&connection->socket, buffer_bytes(connection->output), false);
        if (result == IO_AGAIN) {
            connection->blocked = true;
            return false;
        }
        if (result < 0) {
            /* The peer may have answered before it left, so it is reading that ends it. */
            connection->unwritable = true;
            task_wake(&connection->task);
            return false;
        }
        /* Room in a socket that was full shows that the peer reads, though a PING is far behind. */
        if (connection->blocked) {
            connection->blocked = false;
            h2_liveness_on_heard(&connection->liveness, loop_now_us());
        }
        buffer_consume(&connection->output, (size_t)result);
    }
    return !connection->unwritable;
}

static bool is_full(const struct h2_connection *connection)
{
    return buffer_bytes(connection->output).len >= H2_WRITE_SIZE;
}

void h2_connection_produce(struct h2_connection *connection)
{
    while (connection->failure == FAILURE_NONE && !connection->unwritable &&
           (!is_full(connection) || h2_connection_write(connection))) {
        const uint8_t *frame = NULL;
        ssize_t size = nghttp2_session_mem_send(connection->session, &frame);
        if (size < 0 ||
            !buffer_append(&connection->output, (struct str){(const char *)frame, (size_t)size})) {
            fail_for_memory(connection);
        } else if (size == 0 && !is_full(connection)) {
            return;
        }
    }
}

void h2_connection_gather(struct h2_connection *connection)
{
    h2_connection_produce(connection);
    if (connection->output && connection->socket.writable) {
        task_wake(&connection->task);
    }
}

static void check_liveness(struct h2_connection *connection)
{
    if (connection->stream_count == 0 && !connection->liveness.doubted) {
        return;
    }
    int64_t until_us = 0;
    enum h2_liveness_step step = h2_liveness_next(&connection->liveness, loop_now_us(), &until_us);
    if (step == H2_GIVE_UP) {
        h2_connection_fail(connection, FAILURE_RESET, "the peer did not answer a PING");
        return;
    }
    if (step == H2_PING) {
        nghttp2_submit_ping(connection->session, NGHTTP2_FLAG_NONE, NULL);
    }
    task_wake_at(&connection->task, until_us);
}

void h2_connection_send(struct h2_connection *connection)
{
    nghttp2_session *session = connection->session;
    if (connection->failure == FAILURE_NONE) {
        check_liveness(connection);
    }
    h2_connection_produce(connection);
    h2_connection_write(connection);
    if (connection->sent_error) {
        fail_for_protocol(connection);
    } else if (!nghttp2_session_want_read(session) && !nghttp2_session_want_write(session)) {
        h2_connection_fail(connection, FAILURE_RESET, "the connection ended with a GOAWAY");
    }
}
