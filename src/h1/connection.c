/* The life of an HTTP/1 connection, at either end. */
#include "h1/connection.h"

#include <stdlib.h>

void h1_connection_fini(struct h1_connection *connection)
{
    bool cut =
        connection->writing == H1_AT_BODY || connection->writing == H1_AT_FIN || connection->output;
    if (cut && connection->write_framing == H1_FRAMING_UNTIL_CLOSE) {
        socket_abort(&connection->socket);
    } else {
        socket_close(&connection->socket);
    }
    buffer_release(&connection->input);
    buffer_release(&connection->output);
    free(connection->stream.trailers);
}

void h1_connection_reset(struct h1_connection *connection)
{
    free(connection->stream.trailers);
    connection->stream = (struct stream){.ops = connection->stream.ops};
    connection->reading = H1_AT_HEAD;
    connection->writing = H1_AT_HEAD;
    connection->head_only = false;
}

enum stream_status h1_fail(struct h1_connection *connection, enum failure failure,
                           const char *cause)
{
    struct stream *stream = &connection->stream;
    /* The first failure explains those that follow it, unless it was a mere broken write. */
    if (stream->failure == FAILURE_NONE || stream->failure == FAILURE_RESET) {
        stream->failure = failure;
        stream->cause = cause;
    }
    connection->keep_alive = false;
    return STREAM_FAILED;
}

void h1_attach(struct stream *stream, struct task *owner)
{
    h1_connection_of(stream)->socket.owner = owner;
}

void h1_start_tunnel(struct stream *stream)
{
    struct h1_connection *connection = h1_connection_of(stream);
    h1_body_init_until_close(&connection->body);
    connection->reading = H1_AT_BODY;
    connection->writing = H1_AT_BODY;
    connection->write_framing = H1_FRAMING_UNTIL_CLOSE;
    connection->tunnel = true;
    connection->keep_alive = false;
    /* A reset may have come in the same event as the head, and no other event would follow. */
    connection->socket.readable = true;
}
