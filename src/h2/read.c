/* The receiving half of an HTTP/2 stream. The peer gets more window only as the owner consumes. */
#include "h2/stream.h"

#include <sys/param.h>

static void on_trailers(struct h2_stream *stream)
{
    struct h2_decoded decoded = h2_decode_trailers(&stream->connection->section);
    stream->stream.trailers = decoded.head;
    if (!decoded.head) {
        h2_stream_reject(stream, decoded);
    }
}

void h2_stream_on_section(struct h2_stream *stream, bool ended)
{
    stream->stream.received = true;
    h2_stream_wake(stream);
    if (stream->has_head) {
        on_trailers(stream);
    } else {
        stream->connection->role->on_head(stream, ended);
    }
}

void h2_stream_on_data(struct h2_stream *stream, struct str data)
{
    stream->arrived += (int64_t)data.len;
    h2_stream_wake(stream);
    if (!h2_append(&stream->input, data)) {
        h2_stream_abort(stream, FAILURE_SHORTAGE, "out of memory");
    }
}

void h2_stream_on_end(struct h2_stream *stream)
{
    stream->input_ended = true;
    h2_stream_wake(stream);
    if (stream->connection->role->on_end) {
        stream->connection->role->on_end(stream);
    }
}

static enum stream_status status_of_input(const struct h2_stream *stream)
{
    if (stream->input_ended) {
        return STREAM_END;
    }
    return stream->closed ? STREAM_FAILED : STREAM_AGAIN;
}

enum stream_status h2_peek(struct stream *base, struct str *data)
{
    struct h2_stream *stream = h2_stream_of(base);
    size_t length = h2_length_of(stream->input);
    /* To an HTTP/1 peer the last byte is the end, so it waits until the stream has truly ended. */
    if (length > 0 && stream->arrived == stream->declared && !stream->input_ended) {
        length--;
    }
    if (length == 0) {
        return status_of_input(stream);
    }
    struct evbuffer_iovec first;
    evbuffer_peek(stream->input, -1, NULL, &first, 1);
    *data = (struct str){first.iov_base, MIN(first.iov_len, length)};
    return STREAM_OK;
}

static void announce_window(struct h2_stream *stream, int error)
{
    struct h2_connection *connection = stream->connection;
    if (error != 0) {
        h2_stream_abort(stream, FAILURE_SHORTAGE, "out of memory");
    } else if (nghttp2_session_get_outbound_queue_size(connection->session) > 0) {
        task_wake(&connection->task);
    }
}

static int resize_window(const struct h2_stream *stream)
{
    return nghttp2_session_set_local_window_size(stream->connection->session, NGHTTP2_FLAG_NONE,
                                                 stream->id, stream->window.size);
}

void h2_consume(struct stream *base, size_t count)
{
    struct h2_stream *stream = h2_stream_of(base);
    struct h2_connection *connection = stream->connection;
    evbuffer_drain(stream->input, count);
    if (stream->input_ended || stream->closed) {
        return;
    }
    int error = nghttp2_session_consume_stream(connection->session, stream->id, count);
    if (error == 0 &&
        h2_window_on_read(&stream->window, count, connection->round_trip_us, loop_now_us())) {
        error = resize_window(stream);
    }
    announce_window(stream, error);
}

enum stream_status h2_hold(struct stream *base)
{
    struct h2_stream *stream = h2_stream_of(base);
    if (status_of_input(stream) == STREAM_AGAIN && stream->declared > stream->window.size) {
        /* The spare is for padding, which counts against a window too. */
        stream->window.size = (int32_t)MIN(stream->declared + H2_FIRST_WINDOW, INT32_MAX);
        announce_window(stream, resize_window(stream));
    }
    return stream->input_ended ? STREAM_OK : status_of_input(stream);
}

/* A peer that has left resets the stream or the connection, so there is no half-close to weigh. */
enum stream_status h2_watch(struct stream *base, bool thorough)
{
    (void)thorough;
    return base->failure == FAILURE_NONE ? STREAM_AGAIN : STREAM_FAILED;
}
