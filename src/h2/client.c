/* Opens streams up to the peer's limit, and reports what becomes of each. It resends nothing. */
#include "h2/client.h"

#include "h2/session.h"
#include "h2/stream.h"
#include "observe/metrics.h"

#include <stdlib.h>
#include <sys/param.h>

#define QUIET_US (5 * SECOND_US)
#define PATIENCE_US (15 * SECOND_US)

enum {
    USUAL_STREAMS = 100 /* RFC 9113 advises servers to allow at least this many */
};

struct h2_client {
    struct h2_connection connection;
    struct codec codec;
    struct task *owner;
    enum codec_state reported;
};

static struct h2_client *client_of(struct codec *codec)
{
    return CONTAINER_OF(codec, struct h2_client, codec);
}

static void on_response(struct h2_stream *stream, bool ended)
{
    struct h2_decoded decoded =
        h2_decode_response(&stream->connection->section, ended, stream->head_only);
    if (!decoded.head) {
        h2_stream_reject(stream, decoded);
        return;
    }
    stream->has_head = decoded.head->status >= 200;
    stream->declared = decoded.declared;
    if (stream->has_head || stream->head_count < H2_MAX_UNREAD_HEADS - 1) {
        stream->heads[stream->head_count++] = decoded.head;
    } else {
        free(decoded.head);
    }
}

static enum stream_status read_response(struct stream *base, struct head **response)
{
    struct h2_stream *stream = h2_stream_of(base);
    if (stream->head_count == 0) {
        return stream->closed ? STREAM_FAILED : STREAM_AGAIN;
    }
    *response = stream->heads[0];
    stream->head_count--;
    for (int i = 0; i < stream->head_count; i++) {
        stream->heads[i] = stream->heads[i + 1];
    }
    return STREAM_OK;
}

static enum stream_status write_request(struct stream *base, const struct outgoing *request)
{
    struct h2_stream *stream = h2_stream_of(base);
    stream->head_only = str_equal(request->method, STR("HEAD"));
    return h2_write_fields(stream, request,
                           h2_encode_request(request, stream->connection->socket.tls != NULL));
}

static void close_stream(struct stream *base)
{
    struct h2_stream *stream = h2_stream_of(base);
    struct h2_connection *connection = stream->connection;
    if (!stream->closed) {
        if (base->sent && !base->received) {
            h2_liveness_on_abandoned(&connection->liveness, stream->since_us, loop_now_us());
        }
        h2_stream_reset(stream, NGHTTP2_CANCEL);
    }
    h2_stream_release(stream);
}

static struct stream *open_stream(struct codec *codec, struct task *owner)
{
    static const struct stream_ops ops = {
        H2_SHARED_OPS,
        .read_head = read_response,
        .write_head = write_request,
        .close = close_stream,
    };
    struct h2_stream *stream = h2_stream_new(&client_of(codec)->connection, &ops);
    if (!stream) {
        return NULL;
    }
    stream->owner = owner;
    return &stream->stream;
}

static enum codec_state state_of(struct h2_client *client)
{
    struct h2_connection *connection = &client->connection;
    if (connection->failure != FAILURE_NONE) {
        client->codec.failure = connection->failure;
        client->codec.cause = connection->cause;
        return CODEC_BROKEN;
    }
    if (!connection->has_settings) {
        return CODEC_STARTING;
    }
    if (connection->socket.hung_up || connection->unwritable ||
        !nghttp2_session_check_request_allowed(connection->session)) {
        return CODEC_BROKEN;
    }
    uint32_t limit = nghttp2_session_get_remote_settings(connection->session,
                                                         NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS);
    bool full = (uint32_t)connection->stream_count >= MIN(limit, H2_MAX_STREAMS);
    return full || h2_liveness_is_suspect(&connection->liveness, loop_now_us()) ? CODEC_BUSY
                                                                                : CODEC_READY;
}

/* The reading and writing are left to the connection's task, so that requests share a write. */
static enum codec_state poll_client(struct codec *codec)
{
    struct h2_client *client = client_of(codec);
    client->reported = state_of(client);
    return client->reported;
}

static void run(struct task *task)
{
    struct h2_client *client = CONTAINER_OF(task, struct h2_client, connection.task);
    h2_connection_receive(&client->connection);
    h2_connection_send(&client->connection);
    if (state_of(client) != client->reported) {
        task_wake(client->owner);
    }
}

static void close_client(struct codec *codec)
{
    struct h2_connection *connection = &client_of(codec)->connection;
    nghttp2_session_terminate_session(connection->session, NGHTTP2_NO_ERROR);
    h2_connection_send(connection);
    h2_connection_fini(connection);
    free(client_of(codec));
    metric_add(METRIC_UPSTREAM_CONNECTIONS, -1);
}

static struct codec *start_client(struct socket *socket, struct task *owner, size_t max_head)
{
    static const struct h2_role role = {
        .run = run, .on_head = on_response, .on_failure = h2_fail_streams};
    struct h2_client *client = malloc(sizeof *client);
    if (!client) {
        socket_close(socket);
        return NULL;
    }
    if (!h2_connection_init(&client->connection, &role, socket, NULL, max_head) ||
        !h2_session_start(&client->connection)) {
        free(client);
        return NULL;
    }
    struct h2_liveness *liveness = &client->connection.liveness;
    liveness->quiet_us = QUIET_US;
    liveness->patience_us = PATIENCE_US;
    liveness->rationed = true;
    client->codec = (struct codec){.protocol = &h2_protocol};
    client->owner = owner;
    client->reported = CODEC_STARTING;
    metric_add(METRIC_UPSTREAM_CONNECTIONS, 1);
    return &client->codec;
}

const struct protocol h2_protocol = {
    .streams = USUAL_STREAMS,
    .start = start_client,
    .poll = poll_client,
    .open = open_stream,
    .close = close_client,
};
