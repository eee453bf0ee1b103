/*
 * The sending half of an HTTP/2 stream. Nothing is submitted before a flush, and then one thing at
 * a time, so that END_STREAM rides on whichever frame turns out to be the last.
 */
#include "h2/stream.h"

#include "base/recycle.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    MAX_OUTPUT = 32 * 1024
};

static enum stream_status fail_for_memory(struct h2_stream *stream)
{
    h2_stream_abort(stream, FAILURE_SHORTAGE, "out of memory");
    return STREAM_FAILED;
}

/* A run of DATA lasts until the buffer is empty. */
/* NOLINTNEXTLINE(readability-non-const-parameter): the library sets the signature. */
static ssize_t on_data_wanted(nghttp2_session *session, int32_t id, uint8_t *unused, size_t most,
                              uint32_t *flags, nghttp2_data_source *source, void *context)
{
    (void)session;
    (void)unused;
    (void)source;
    struct h2_stream *stream = h2_stream_find(context, id);
    if (!stream) {
        return NGHTTP2_ERR_DEFERRED;
    }
    size_t length = h2_length_of(stream->output);
    *flags = NGHTTP2_DATA_FLAG_NO_COPY;
    if (length <= most) {
        bool last = stream->output_ended && !stream->trailers;
        *flags |= NGHTTP2_DATA_FLAG_EOF | (last ? 0 : NGHTTP2_DATA_FLAG_NO_END_STREAM);
        stream->queued--;
    }
    return (ssize_t)MIN(length, most);
}

void h2_stream_take_output(struct h2_stream *stream, char *payload, size_t length)
{
    if (length > 0) {
        evbuffer_remove(stream->output, payload, length);
    }
}

static int submit_fields(struct h2_stream *stream, struct h2_fields **fields, bool last)
{
    int32_t result = nghttp2_submit_headers(
        stream->connection->session, last ? NGHTTP2_FLAG_END_STREAM : NGHTTP2_FLAG_NONE,
        stream->id > 0 ? stream->id : -1, NULL, (*fields)->items, (*fields)->count, stream);
    recycle_free(*fields);
    *fields = NULL;
    stream->id = result > 0 ? result : stream->id;
    return MIN(result, 0);
}

static void after_submitting(struct h2_stream *stream, int error)
{
    stream->queued++;
    if (error == NGHTTP2_ERR_STREAM_ID_NOT_AVAILABLE) {
        stream->stream.refused = true;
        h2_stream_on_closed(stream, FAILURE_RESET, "the connection has used up its stream ids");
    } else if (error != 0) {
        fail_for_memory(stream);
    }
}

static void submit_next(struct h2_stream *stream)
{
    static const nghttp2_data_provider data = {.read_callback = on_data_wanted};
    bool has_data = h2_length_of(stream->output) > 0;
    if (stream->queued > 0 || stream->finished || stream->closed) {
        return;
    }
    if (stream->head) {
        bool last = stream->output_ended && !has_data && !stream->trailers;
        after_submitting(stream, submit_fields(stream, &stream->head, last));
    } else if (stream->trailers && !has_data) {
        after_submitting(stream, submit_fields(stream, &stream->trailers, true));
    } else if (has_data || stream->output_ended) {
        after_submitting(stream, nghttp2_submit_data(stream->connection->session,
                                                     NGHTTP2_FLAG_END_STREAM, stream->id, &data));
    }
}

void h2_stream_on_sent(struct h2_stream *stream, const nghttp2_frame *frame)
{
    stream->stream.sent = true;
    stream->queued -= frame->hd.type == NGHTTP2_HEADERS;
    stream->finished = (frame->hd.flags & NGHTTP2_FLAG_END_STREAM) != 0;
    if (stream->blocked) {
        stream->blocked = false;
        h2_stream_wake(stream);
    }
    if (!stream->owner) {
        stream->since_us = loop_now_us();
    }
    if (!stream->owner && stream->finished && !stream->input_ended) {
        /* The response is whole, and the rest of the request unwanted (RFC 9113, section 8.1). */
        h2_stream_reset(stream, NGHTTP2_NO_ERROR);
    } else {
        submit_next(stream);
    }
}

enum stream_status h2_flush(struct stream *base)
{
    struct h2_stream *stream = h2_stream_of(base);
    if (stream->queued == 0) {
        submit_next(stream);
        if (stream->queued > 0) {
            h2_connection_gather(stream->connection);
        }
    }
    if (stream->closed && !stream->finished) {
        return STREAM_FAILED;
    }
    stream->blocked = stream->queued > 0;
    return stream->blocked ? STREAM_AGAIN : STREAM_OK;
}

enum stream_status h2_write_fields(struct h2_stream *stream, const struct outgoing *head,
                                   struct h2_fields *fields)
{
    if (!fields) {
        return fail_for_memory(stream);
    }
    if (stream->closed) {
        free(fields);
    } else if (head->status >= 100 && head->status < 200) {
        after_submitting(stream, submit_fields(stream, &fields, false));
        h2_connection_gather(stream->connection);
    } else {
        stream->head = fields;
        stream->max_output = (size_t)MAX(head->source ? 0 : head->body_length, MAX_OUTPUT);
    }
    return stream->closed ? STREAM_FAILED : STREAM_OK;
}

enum stream_status h2_write(struct stream *base, struct str data, size_t *taken)
{
    struct h2_stream *stream = h2_stream_of(base);
    if (h2_length_of(stream->output) >= stream->max_output) {
        h2_flush(base);
    }
    if (stream->closed) {
        return STREAM_FAILED;
    }
    *taken = data.len = MIN(data.len, stream->max_output - h2_length_of(stream->output));
    if (data.len == 0) {
        return STREAM_AGAIN;
    }
    return h2_append(&stream->output, data) ? STREAM_OK : fail_for_memory(stream);
}

enum stream_status h2_write_end(struct stream *base, const struct head *trailers)
{
    struct h2_stream *stream = h2_stream_of(base);
    if (stream->closed) {
        return STREAM_FAILED;
    }
    if (trailers && trailers->field_count > 0) {
        stream->trailers = h2_encode_trailers(trailers);
        if (!stream->trailers) {
            return fail_for_memory(stream);
        }
    }
    if (stream->trailers && stream->trailers->count == 0) {
        free(stream->trailers);
        stream->trailers = NULL;
    }
    stream->output_ended = true;
    return STREAM_OK;
}
