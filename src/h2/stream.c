/* The life of an HTTP/2 stream. */
#include "h2/stream.h"

#include "base/recycle.h"

#include <stdlib.h>

struct h2_stream *h2_stream_new(struct h2_connection *connection, const struct stream_ops *ops)
{
    struct h2_stream *stream = recycle_alloc(sizeof *stream);
    if (!stream) {
        return NULL;
    }
    *stream = (struct h2_stream){
        .stream.ops = ops,
        .connection = connection,
        .since_us = loop_now_us(),
        .declared = BODY_UNKNOWN,
    };
    h2_window_init(&stream->window, loop_now_us());
    list_init(&stream->in_queue);
    list_append(&connection->streams, &stream->link);
    if (connection->stream_count++ == 0) {
        connection->liveness.needed_us = loop_now_us();
    }
    return stream;
}

/* A stream's events come in runs, and each would search libnghttp2's table again. */
struct h2_stream *h2_stream_find(struct h2_connection *connection, int32_t id)
{
    if (!connection->found || connection->found->id != id) {
        connection->found = nghttp2_session_get_stream_user_data(connection->session, id);
    }
    return connection->found;
}

static void free_buffer(struct evbuffer *buffer)
{
    if (buffer) {
        evbuffer_free(buffer);
    }
}

static void free_if_unused(struct h2_stream *stream)
{
    if (stream->owner || !stream->closed) {
        return;
    }
    for (int i = 0; i < stream->head_count; i++) {
        free(stream->heads[i]);
    }
    free(stream->stream.trailers);
    free(stream->head);
    free(stream->trailers);
    free_buffer(stream->input);
    free_buffer(stream->output);
    h2_window_fini(&stream->window);
    list_remove(&stream->in_queue);
    list_remove(&stream->link);
    stream->connection->stream_count--;
    recycle_free(stream);
}

void h2_stream_wake(const struct h2_stream *stream)
{
    if (stream->owner) {
        task_wake(stream->owner);
    }
}

void h2_stream_release(struct h2_stream *stream)
{
    stream->owner = NULL;
    free_if_unused(stream);
}

void h2_stream_on_closed(struct h2_stream *stream, enum failure failure, const char *cause)
{
    if (stream->closed) {
        return;
    }
    stream->closed = true;
    stream->connection->found = NULL;
    if (stream->id > 0) {
        nghttp2_session_set_stream_user_data(stream->connection->session, stream->id, NULL);
    }
    if (!stream->input_ended || !stream->finished) {
        stream->stream.failure = failure;
        stream->stream.cause = cause;
        h2_stream_wake(stream);
    }
    free_if_unused(stream);
}

void h2_fail_streams(struct h2_connection *connection)
{
    LIST_EACH (node, &connection->streams) {
        h2_stream_on_closed(CONTAINER_OF(node, struct h2_stream, link), connection->failure,
                            connection->cause);
    }
}

static void submit_reset(const struct h2_stream *stream, uint32_t code)
{
    struct h2_connection *connection = stream->connection;
    if (stream->closed || stream->id == 0) {
        return;
    }
    /* With no memory for the reset, only the end of the connection can tell the peer. */
    if (nghttp2_submit_rst_stream(connection->session, NGHTTP2_FLAG_NONE, stream->id, code) != 0) {
        connection->unwritable = true;
    }
    task_wake(&connection->task);
}

void h2_stream_reset(struct h2_stream *stream, uint32_t code)
{
    submit_reset(stream, code);
    h2_stream_on_closed(stream, FAILURE_RESET, "the stream was reset");
}

void h2_stream_abort(struct h2_stream *stream, enum failure failure, const char *cause)
{
    submit_reset(stream,
                 failure == FAILURE_MALFORMED ? NGHTTP2_PROTOCOL_ERROR : NGHTTP2_INTERNAL_ERROR);
    h2_stream_on_closed(stream, failure, cause);
}

void h2_stream_reject(struct h2_stream *stream, struct h2_decoded decoded)
{
    h2_stream_abort(stream, decoded.verdict == H2_NO_MEMORY ? FAILURE_SHORTAGE : FAILURE_MALFORMED,
                    decoded.cause);
}

bool h2_append(struct evbuffer **buffer, struct str data)
{
    return (*buffer || (*buffer = evbuffer_new())) &&
           evbuffer_add(*buffer, data.ptr, data.len) == 0;
}

void h2_attach(struct stream *base, struct task *owner)
{
    h2_stream_of(base)->owner = owner;
}

void h2_start_tunnel(struct stream *base)
{
    h2_stream_of(base)->tunnel = true;
}
