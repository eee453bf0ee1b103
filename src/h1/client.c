/* Sends requests and reads their responses, one at a time. */
#include "h1/client.h"

#include "h1/connection.h"
#include "h1/encode.h"
#include "observe/metrics.h"

#include <stdlib.h>

/* Skipping more of an unwanted body than this costs more than a new connection. */
enum {
    MAX_SKIPPED_BYTES = 64 * 1024
};

struct h1_client {
    struct h1_connection connection;
    struct codec codec;
    struct task *owner; /* of the connection, between requests */
    bool lent;
    size_t skipped_bytes;
};

static enum stream_status write_request(struct stream *stream, const struct outgoing *request)
{
    struct h1_connection *connection = h1_connection_of(stream);
    if (h1_reserve_head(connection, request) != STREAM_OK) {
        return STREAM_FAILED;
    }
    connection->output->end += h1_encode_request(buffer_tail(connection->output), request);
    connection->writing = H1_AT_BODY;
    connection->write_framing =
        request->body_length == BODY_UNKNOWN ? H1_FRAMING_CHUNKED : H1_FRAMING_LENGTH;
    connection->head_only = str_equal(request->method, STR("HEAD"));
    return STREAM_OK;
}

static struct h1_parsed parse_response(struct h1_connection *connection)
{
    return h1_parse_response(buffer_bytes(connection->input), connection->max_head,
                             &connection->scanned,
                             connection->head_only ? H1_ASKED_HEAD : H1_ASKED_PLAIN);
}

static enum stream_status read_response(struct stream *stream, struct head **response)
{
    struct h1_connection *connection = h1_connection_of(stream);
    enum stream_status status = h1_expect_section(connection, parse_response, response);
    if (status == STREAM_OK && (*response)->status >= 200) {
        h1_begin_reading(connection, *response);
    }
    return status;
}

static enum stream_status skip_body(struct h1_client *client)
{
    struct stream *stream = &client->connection.stream;
    struct str data;
    enum stream_status status;
    while ((status = h1_peek(stream, &data)) == STREAM_OK) {
        client->skipped_bytes += data.len;
        if (client->skipped_bytes > MAX_SKIPPED_BYTES) {
            return STREAM_FAILED;
        }
        h1_consume(stream, data.len);
    }
    return status;
}

/* Readies it for another request. STREAM_AGAIN while an unwanted body is being skipped. */
static enum stream_status ready_for_next(struct h1_client *client)
{
    struct h1_connection *connection = &client->connection;
    if (connection->writing != H1_AT_HEAD) {
        if (!connection->keep_alive || connection->writing != H1_AT_END || connection->output ||
            connection->reading == H1_AT_HEAD) {
            return STREAM_FAILED;
        }
        enum stream_status status = skip_body(client);
        if (status != STREAM_END) {
            return status;
        }
        h1_connection_reset(connection);
        client->skipped_bytes = 0;
    }
    /* Whatever arrives between requests would be taken for the next response. */
    return !connection->input && h1_fill(connection) == STREAM_AGAIN ? STREAM_OK : STREAM_FAILED;
}

static struct h1_client *client_of(struct codec *codec)
{
    return CONTAINER_OF(codec, struct h1_client, codec);
}

static enum codec_state poll_client(struct codec *codec)
{
    struct h1_client *client = client_of(codec);
    enum stream_status status = client->lent ? STREAM_AGAIN : ready_for_next(client);
    if (status == STREAM_AGAIN) {
        return CODEC_BUSY;
    }
    return status == STREAM_OK ? CODEC_READY : CODEC_BROKEN;
}

static struct stream *open_stream(struct codec *codec, struct task *owner)
{
    struct h1_client *client = client_of(codec);
    client->lent = true;
    client->connection.socket.owner = owner;
    return &client->connection.stream;
}

static void close_stream(struct stream *stream)
{
    struct h1_client *client = CONTAINER_OF(stream, struct h1_client, connection.stream);
    client->lent = false;
    client->connection.socket.owner = client->owner;
}

static void close_client(struct codec *codec)
{
    h1_connection_fini(&client_of(codec)->connection);
    free(client_of(codec));
    metric_add(METRIC_UPSTREAM_CONNECTIONS, -1);
}

static struct codec *start_client(struct socket *socket, struct task *owner, size_t max_head)
{
    static const struct stream_ops ops = {
        H1_SHARED_OPS,
        .read_head = read_response,
        .write_head = write_request,
        .close = close_stream,
    };
    struct h1_client *client = calloc(1, sizeof *client);
    if (!client) {
        socket_close(socket);
        return NULL;
    }
    struct h1_connection *connection = &client->connection;
    if (!socket_move(&connection->socket, socket)) {
        free(client);
        return NULL;
    }
    client->codec.protocol = &h1_protocol;
    client->owner = connection->socket.owner = owner;
    connection->stream.ops = &ops;
    connection->max_head = (uint32_t)max_head;
    connection->keep_alive = true;
    metric_add(METRIC_UPSTREAM_CONNECTIONS, 1);
    return &client->codec;
}

const struct protocol h1_protocol = {
    .streams = 1,
    .start = start_client,
    .poll = poll_client,
    .open = open_stream,
    .close = close_client,
};
