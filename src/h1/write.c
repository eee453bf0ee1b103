/* The sending half of an HTTP/1 connection. Small writes gather, and leave in one call. */
#include "h1/connection.h"

#include "h1/encode.h"

#include <sys/param.h>

enum {
    MIN_WRITE = 1024
};

static enum stream_status reserve(struct h1_connection *connection, size_t room)
{
    if (!buffer_reserve(&connection->output, room)) {
        return h1_fail(connection, FAILURE_SHORTAGE, "out of memory");
    }
    return STREAM_OK;
}

static enum stream_status status_of_write(struct h1_connection *connection, ssize_t result)
{
    if (result > 0) {
        connection->stream.sent = true;
        return STREAM_OK;
    }
    if (result == IO_AGAIN) {
        /* TLS may have sent part of a record that it does not count yet. */
        connection->stream.sent |= connection->socket.tls != NULL;
        return STREAM_AGAIN;
    }
    return h1_fail(connection, FAILURE_RESET, "the connection was reset");
}

enum stream_status h1_reserve_head(struct h1_connection *connection, const struct outgoing *head)
{
    bool own_body = !head->source && head->body_length > 0;
    size_t body = own_body ? (size_t)head->body_length + MIN_WRITE : 0;
    return reserve(connection, h1_head_bound(head) + body);
}

static enum stream_status write_output(struct h1_connection *connection, bool more)
{
    while (connection->output) {
        ssize_t result = socket_write(&connection->socket, buffer_bytes(connection->output), more);
        if (result <= 0) {
            return status_of_write(connection, result);
        }
        connection->stream.sent = true;
        buffer_consume(&connection->output, (size_t)result);
    }
    return STREAM_OK;
}

enum stream_status h1_flush(struct stream *stream)
{
    struct h1_connection *connection = h1_connection_of(stream);
    bool last = connection->writing == H1_AT_FIN;
    enum stream_status status = write_output(connection, last);
    if (status != STREAM_OK || !last) {
        return status;
    }
    int result = socket_close_write(&connection->socket);
    if (result == 1) {
        connection->writing = H1_AT_END;
    }
    return status_of_write(connection, result);
}

enum stream_status h1_write(struct stream *stream, struct str data, size_t *taken)
{
    struct h1_connection *connection = h1_connection_of(stream);
    bool full = connection->output && buffer_room(connection->output) < MIN_WRITE;
    enum stream_status status = full ? h1_flush(stream) : STREAM_OK;
    if (status == STREAM_OK) {
        status = reserve(connection, MIN_WRITE);
    }
    if (status != STREAM_OK) {
        return status;
    }
    struct buffer *output = connection->output;
    if (connection->write_framing == H1_FRAMING_CHUNKED) {
        data.len = MIN(data.len, buffer_room(output) - H1_CHUNK_OVERHEAD);
        output->end += h1_encode_chunk(buffer_tail(output), data);
    } else {
        data.len = MIN(data.len, buffer_room(output));
        memcpy(buffer_tail(output), data.ptr, data.len);
        output->end += data.len;
    }
    *taken = data.len;
    return STREAM_OK;
}

enum stream_status h1_write_end(struct stream *stream, const struct head *trailers)
{
    struct h1_connection *connection = h1_connection_of(stream);
    if (connection->write_framing == H1_FRAMING_CHUNKED) {
        if (reserve(connection, h1_last_chunk_bound(trailers)) != STREAM_OK) {
            return STREAM_FAILED;
        }
        connection->output->end += h1_encode_last_chunk(buffer_tail(connection->output), trailers);
    }
    connection->writing = connection->tunnel ? H1_AT_FIN : H1_AT_END;
    return STREAM_OK;
}

bool h1_can_splice_out(const struct stream *stream)
{
    const struct h1_connection *connection = h1_connection_of(stream);
    return connection->write_framing != H1_FRAMING_CHUNKED && !connection->socket.tls;
}

enum stream_status h1_splice_out(struct stream *stream, struct pipe *pipe)
{
    struct h1_connection *connection = h1_connection_of(stream);
    enum stream_status status = write_output(connection, true);
    if (status != STREAM_OK) {
        return status;
    }
    return status_of_write(connection, socket_splice_out(&connection->socket, pipe));
}
