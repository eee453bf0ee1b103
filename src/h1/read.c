/* The receiving half of an HTTP/1 connection. */
#include "h1/connection.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MIN_READ = 4096,
    /* What comes with a head is copied, not spliced. This much still leaves in one write. */
    MAX_HEAD_READ = 20 * 1024,
    /* Below this, one copy costs less than setting up a splice. */
    MIN_SPLICE = 16 * 1024,
    MAX_SPLICE = 1024 * 1024,
};

static enum stream_status status_of_read(struct h1_connection *connection, ssize_t result)
{
    struct socket *socket = &connection->socket;
    if (result > 0) {
        connection->stream.received = true;
        return STREAM_OK;
    }
    if (result == IO_AGAIN) {
        return STREAM_AGAIN;
    }
    /* What a tunnel carries has its own framing, so it can do without close_notify. */
    if (result == IO_EOF || (connection->tunnel && socket->tls && socket->hung_up)) {
        connection->eof = true;
        return STREAM_END;
    }
    const char *cause = "the connection was reset";
    enum failure failure = socket->tls ? tls_failure(socket->tls, &cause) : FAILURE_RESET;
    return h1_fail(connection, failure, cause);
}

enum stream_status h1_fill(struct h1_connection *connection)
{
    if (connection->eof) {
        return STREAM_END;
    }
    if (!connection->socket.readable) {
        return STREAM_AGAIN;
    }
    if (!buffer_reserve(&connection->input, MIN_READ)) {
        return h1_fail(connection, FAILURE_SHORTAGE, "out of memory");
    }
    struct buffer *input = connection->input;
    size_t most = connection->reading == H1_AT_HEAD ? MAX_HEAD_READ : SIZE_MAX;
    ssize_t result =
        socket_read(&connection->socket, buffer_tail(input), MIN(buffer_room(input), most));
    if (result > 0) {
        input->end += (size_t)result;
    } else {
        buffer_consume(&connection->input, 0);
    }
    return status_of_read(connection, result);
}

static enum stream_status fail_early_end(struct h1_connection *connection)
{
    return h1_fail(connection, FAILURE_RESET, "the connection closed before the message ended");
}

enum stream_status h1_read_section(struct h1_connection *connection,
                                   struct h1_parsed (*parse)(struct h1_connection *),
                                   struct h1_parsed *parsed)
{
    *parsed = (struct h1_parsed){.verdict = H1_INCOMPLETE};
    enum stream_status status = connection->input ? STREAM_OK : h1_fill(connection);
    for (; status == STREAM_OK; status = h1_fill(connection)) {
        *parsed = parse(connection);
        if (parsed->verdict != H1_INCOMPLETE) {
            buffer_consume(&connection->input, parsed->head ? parsed->consumed : 0);
            break;
        }
    }
    return status;
}

enum stream_status h1_expect_section(struct h1_connection *connection,
                                     struct h1_parsed (*parse)(struct h1_connection *),
                                     struct head **head)
{
    struct h1_parsed parsed;
    enum stream_status status = h1_read_section(connection, parse, &parsed);
    if (status != STREAM_OK) {
        return status == STREAM_END ? fail_early_end(connection) : status;
    }
    if (parsed.verdict != H1_COMPLETE) {
        return h1_fail(connection,
                       parsed.verdict == H1_NO_MEMORY ? FAILURE_SHORTAGE : FAILURE_MALFORMED,
                       parsed.cause);
    }
    *head = parsed.head;
    return STREAM_OK;
}

static enum stream_status end_reading(struct h1_connection *connection)
{
    connection->reading = H1_AT_END;
    socket_settle(&connection->socket);
    return STREAM_END;
}

void h1_begin_reading(struct h1_connection *connection, const struct head *head)
{
    connection->keep_alive = connection->keep_alive && head->keep_alive;
    if (head->body_length == BODY_NONE || head->body_length == 0) {
        end_reading(connection);
    } else {
        connection->reading = H1_AT_BODY;
        h1_body_init(&connection->body, head);
    }
}

static struct h1_parsed parse_trailers(struct h1_connection *connection)
{
    return h1_parse_trailers(buffer_bytes(connection->input), connection->max_head,
                             &connection->scanned, connection->body.lenient);
}

static enum stream_status read_trailers(struct h1_connection *connection)
{
    connection->reading = H1_AT_TRAILERS;
    enum stream_status status =
        h1_expect_section(connection, parse_trailers, &connection->stream.trailers);
    if (status != STREAM_OK) {
        return status;
    }
    connection->keep_alive &= !connection->body.repaired && connection->stream.trailers->keep_alive;
    return end_reading(connection);
}

static enum stream_status on_body_eof(struct h1_connection *connection)
{
    /* A write that fails clears the socket's error, so a reset can then look like a clean end. */
    bool whole = connection->body.framing == H1_FRAMING_UNTIL_CLOSE &&
                 (connection->stream.failure == FAILURE_NONE || connection->socket.hung_up);
    return whole ? end_reading(connection) : fail_early_end(connection);
}

/* STREAM_AGAIN when the buffered input has nothing more to give. */
static enum stream_status peek_buffered(struct h1_connection *connection, struct str *data)
{
    struct str input = buffer_bytes(connection->input);
    struct str rest = input;
    enum h1_body_step step = h1_body_next(&connection->body, &rest);
    buffer_consume(&connection->input, input.len - rest.len);
    switch (step) {
    case H1_BODY_DATA:
        *data = (struct str){rest.ptr, MIN(rest.len, connection->body.remaining)};
        return rest.len > 0 ? STREAM_OK : STREAM_AGAIN;
    case H1_BODY_MORE:
        return STREAM_AGAIN;
    case H1_BODY_TRAILERS:
        connection->reading = H1_AT_TRAILERS;
        return STREAM_AGAIN;
    case H1_BODY_END:
        return end_reading(connection);
    default:
        return h1_fail(connection, FAILURE_MALFORMED, "the chunked framing is malformed");
    }
}

enum stream_status h1_peek(struct stream *stream, struct str *data)
{
    struct h1_connection *connection = h1_connection_of(stream);
    while (connection->reading == H1_AT_BODY) {
        enum stream_status status = peek_buffered(connection, data);
        if (status != STREAM_AGAIN) {
            return status;
        }
        status = connection->reading == H1_AT_BODY ? h1_fill(connection) : STREAM_OK;
        if (status != STREAM_OK) {
            return status == STREAM_END ? on_body_eof(connection) : status;
        }
    }
    return connection->reading == H1_AT_TRAILERS ? read_trailers(connection) : STREAM_END;
}

void h1_consume(struct stream *stream, size_t count)
{
    struct h1_connection *connection = h1_connection_of(stream);
    connection->body.remaining -= count;
    buffer_consume(&connection->input, count);
}

enum stream_status h1_hold(struct stream *stream)
{
    struct h1_connection *connection = h1_connection_of(stream);
    enum stream_status status = STREAM_OK;
    while (status == STREAM_OK && connection->reading == H1_AT_BODY &&
           buffer_bytes(connection->input).len < connection->body.remaining) {
        status = h1_fill(connection);
    }
    return status == STREAM_END ? fail_early_end(connection) : status;
}

enum stream_status h1_watch(struct stream *stream, bool thorough)
{
    struct h1_connection *connection = h1_connection_of(stream);
    connection->socket.readable |= thorough;
    enum stream_status status = STREAM_OK;
    /* Pipelined requests wait in the buffer; past one buffer's worth, in the kernel. */
    while (status == STREAM_OK && buffer_bytes(connection->input).len < BUFFER_SIZE - MIN_READ) {
        status = h1_fill(connection);
    }
    if (status == STREAM_OK) {
        return connection->socket.hung_up ? STREAM_END : STREAM_AGAIN;
    }
    return status;
}

bool h1_can_splice_in(const struct stream *stream)
{
    const struct h1_connection *connection = h1_connection_of(stream);
    return connection->reading == H1_AT_BODY && connection->body.remaining >= MIN_SPLICE &&
           connection->body.framing != H1_FRAMING_CHUNKED && connection->socket.readable &&
           !connection->input && !connection->socket.tls && !connection->eof;
}

enum stream_status h1_splice_in(struct stream *stream, struct pipe *pipe)
{
    struct h1_connection *connection = h1_connection_of(stream);
    size_t most = MIN(connection->body.remaining, MAX_SPLICE);
    enum stream_status status =
        status_of_read(connection, socket_splice_in(&connection->socket, pipe, most));
    connection->body.remaining -= pipe->bytes;
    return status == STREAM_END ? on_body_eof(connection) : status;
}
