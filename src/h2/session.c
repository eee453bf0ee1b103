/* Sets up a libnghttp2 session, and hands each of its events to the stream that it concerns. */
#include "h2/session.h"

#include "base/recycle.h"
#include "h2/stream.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    /* Streams have windows of their own, so that one stalled reader holds up no other. */
    CONNECTION_WINDOW = 1 << 30,
    MIN_FRAME_SIZE = 16384,
    /* A section that is too large is still decoded, to keep the connection; but not without end. */
    MAX_SECTION_EXCESS = 1024 * 1024,
    SPARE_CONTINUATIONS = 64,
};

static bool ends_stream(const nghttp2_frame *frame)
{
    return (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    struct h2_connection *connection = context;
    h2_section_clear(&connection->section);
    if (frame->hd.type != NGHTTP2_HEADERS || frame->headers.cat != NGHTTP2_HCAT_REQUEST) {
        return 0;
    }
    struct h2_stream *stream = connection->role->on_stream(connection, frame->hd.stream_id);
    if (!stream) {
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, frame->hd.stream_id,
                                  NGHTTP2_REFUSED_STREAM);
        return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
    }
    return nghttp2_session_set_stream_user_data(session, frame->hd.stream_id, stream);
}

/* NOLINTNEXTLINE(readability-function-size): the library sets the signature. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    (void)session;
    (void)frame;
    (void)flags;
    struct h2_connection *connection = context;
    h2_section_add(&connection->section, (struct str){(const char *)name, name_length},
                   (struct str){(const char *)value, value_length}, connection->max_head);
    bool endless = connection->section.size > connection->max_head + MAX_SECTION_EXCESS;
    return endless ? NGHTTP2_ERR_CALLBACK_FAILURE : 0;
}

static void on_message_frame(struct h2_connection *connection, const nghttp2_frame *frame)
{
    struct h2_stream *stream = h2_stream_find(connection, frame->hd.stream_id);
    connection->liveness.pings = 0;
    if (stream && frame->hd.type == NGHTTP2_HEADERS) {
        h2_stream_on_section(stream, ends_stream(frame));
    }
    /* A section that was refused has taken its stream with it. */
    if (ends_stream(frame) && (stream = h2_stream_find(connection, frame->hd.stream_id))) {
        h2_stream_on_end(stream);
    }
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct h2_connection *connection = context;
    bool ack = (frame->hd.flags & NGHTTP2_FLAG_ACK) != 0;
    if (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) {
        on_message_frame(connection, frame);
        h2_section_clear(&connection->section);
    } else if (frame->hd.type == NGHTTP2_SETTINGS && ack) {
        connection->round_trip_us = loop_now_us() - connection->started_us;
    } else if (frame->hd.type == NGHTTP2_SETTINGS) {
        connection->has_settings = true;
    } else if (frame->hd.type == NGHTTP2_PING) {
        connection->ping_acked |= ack;
    } else if (frame->hd.type == NGHTTP2_RST_STREAM && connection->guard) {
        const struct h2_stream *stream = h2_stream_find(connection, frame->hd.stream_id);
        h2_guard_on_reset(connection->guard, stream ? loop_now_us() - stream->since_us : 0);
    }
    return 0;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t length, void *context)
{
    (void)flags;
    struct h2_stream *stream = h2_stream_find(context, id);
    if (stream) {
        h2_stream_on_data(stream, (struct str){(const char *)data, length});
    }
    return nghttp2_session_consume_connection(session, length);
}

static int on_stream_close(nghttp2_session *session, int32_t id, uint32_t code, void *context)
{
    (void)session;
    struct h2_stream *stream = h2_stream_find(context, id);
    if (!stream) {
        return 0;
    }
    /* libnghttp2 gives this code to the streams above a GOAWAY's last id too. */
    bool refused = code == NGHTTP2_REFUSED_STREAM && !stream->stream.received;
    stream->stream.refused = refused;
    h2_stream_on_closed(stream, FAILURE_RESET,
                        refused ? "the stream was refused" : "the stream was reset");
    return 0;
}

static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct h2_connection *connection = context;
    struct h2_stream *stream = h2_stream_find(connection, frame->hd.stream_id);
    if (connection->guard) {
        h2_guard_on_sent(connection->guard, frame);
    }
    if (frame->hd.type == NGHTTP2_GOAWAY) {
        connection->sent_error |= frame->goaway.error_code != NGHTTP2_NO_ERROR;
    } else if (stream && frame->hd.type == NGHTTP2_RST_STREAM) {
        /* We let go of a stream before we reset it, so this is libnghttp2's own verdict. */
        h2_stream_on_closed(stream, FAILURE_MALFORMED, "the message breaks the rules of HTTP/2");
    } else if (stream && (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA)) {
        h2_stream_on_sent(stream, frame);
    }
    return 0;
}

/* A request's stream is closed by libnghttp2, and so is one that is being reset. */
static int on_frame_dropped(nghttp2_session *session, const nghttp2_frame *frame, int error,
                            void *context)
{
    (void)session;
    struct h2_stream *stream = h2_stream_find(context, frame->hd.stream_id);
    if (stream && frame->hd.type == NGHTTP2_HEADERS && error == NGHTTP2_ERR_FRAME_SIZE_ERROR) {
        h2_stream_abort(stream, FAILURE_SHORTAGE, "the head is too large to send");
    }
    return 0;
}

/* The payload goes from the stream's buffer to the connection's, and not by way of a third. */
static int on_send_data(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *header,
                        size_t length, nghttp2_data_source *source, void *context)
{
    (void)session;
    (void)source;
    struct h2_connection *connection = context;
    if (!buffer_reserve(&connection->output, H2_FRAME_HEADER_SIZE + length)) {
        return NGHTTP2_ERR_CALLBACK_FAILURE;
    }
    char *payload = str_put(buffer_tail(connection->output),
                            (struct str){(const char *)header, H2_FRAME_HEADER_SIZE});
    h2_stream_take_output(h2_stream_find(connection, frame->hd.stream_id), payload, length);
    connection->output->end += H2_FRAME_HEADER_SIZE + length;
    return buffer_bytes(connection->output).len >= H2_WRITE_SIZE ? NGHTTP2_ERR_PAUSE : 0;
}

static void set_callbacks(nghttp2_session_callbacks *callbacks)
{
    nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
    nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
    nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
    nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_close);
    nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
    nghttp2_session_callbacks_set_on_frame_not_send_callback(callbacks, on_frame_dropped);
    nghttp2_session_callbacks_set_send_data_callback(callbacks, on_send_data);
}

static void set_options(nghttp2_option *options, const struct h2_connection *connection)
{
    size_t max_section = connection->max_head + MAX_SECTION_EXCESS;
    nghttp2_option_set_no_auto_window_update(options, 1);
    nghttp2_option_set_no_closed_streams(options, 1);
    nghttp2_option_set_max_send_header_block_length(options, max_section);
    nghttp2_option_set_max_continuations(options, connection->max_head / MIN_FRAME_SIZE +
                                                      SPARE_CONTINUATIONS);
    /* The guard counts resets. The library's own rate is too low for a client that hedges. */
    nghttp2_option_set_stream_reset_rate_limit(options, INT32_MAX, INT32_MAX);
    /* gRPC servers leave spaces at the ends of grpc-message, so a response's values are trimmed. */
    nghttp2_option_set_no_rfc9113_leading_and_trailing_ws_validation(options, !connection->guard);
}

static bool submit_settings(nghttp2_session *session, const struct h2_connection *connection)
{
    nghttp2_settings_entry settings[] = {
        {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, (uint32_t)MIN(connection->max_head, INT32_MAX)},
        {NGHTTP2_SETTINGS_ENABLE_PUSH, 0},
    };
    if (connection->guard) {
        settings[1] =
            (nghttp2_settings_entry){NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, H2_MAX_STREAMS};
    }
    return nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, settings, COUNT_OF(settings)) == 0 &&
           nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0,
                                                 CONNECTION_WINDOW) == 0;
}

static void *on_malloc(size_t size, void *context)
{
    (void)context;
    return recycle_alloc(size);
}

static void on_free(void *block, void *context)
{
    (void)context;
    recycle_free(block);
}

static void *on_calloc(size_t count, size_t size, void *context)
{
    (void)context;
    return calloc(count, size);
}

static void *on_realloc(void *block, size_t size, void *context)
{
    (void)context;
    return realloc(block, size);
}

static nghttp2_session *session_new(struct h2_connection *connection)
{
    nghttp2_mem memory = {NULL, on_malloc, on_free, on_calloc, on_realloc};
    nghttp2_session_callbacks *callbacks = NULL;
    nghttp2_option *options = NULL;
    nghttp2_session *session = NULL;
    int error = nghttp2_session_callbacks_new(&callbacks) || nghttp2_option_new(&options);
    if (!error) {
        set_callbacks(callbacks);
        set_options(options, connection);
        error =
            connection->guard
                ? nghttp2_session_server_new3(&session, callbacks, connection, options, &memory)
                : nghttp2_session_client_new3(&session, callbacks, connection, options, &memory);
    }
    nghttp2_option_del(options);
    nghttp2_session_callbacks_del(callbacks);
    return error ? NULL : session;
}

bool h2_session_start(struct h2_connection *connection)
{
    connection->session = session_new(connection);
    if (!connection->session || !submit_settings(connection->session, connection)) {
        h2_connection_fini(connection);
        return false;
    }
    return true;
}
