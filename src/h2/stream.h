/*
 * One HTTP/2 stream, at either end. It lives while it is lent to an owner or open on the wire, and
 * frees itself when it is neither.
 */
#pragma once

#include "h2/connection.h"
#include "h2/encode.h"
#include "h2/window.h"

#include <event2/buffer.h>

enum {
    /* Interim responses beyond these, while none is read, are dropped: they are hints. */
    H2_MAX_UNREAD_HEADS = 8
};

struct h2_stream {
    struct stream stream;
    struct h2_connection *connection;
    struct list link;
    struct list in_queue; /* a server's: before it is lent, or after */
    struct task *owner;   /* NULL unless it is lent */
    int64_t since_us;     /* when it was opened; for a server, when it last moved */
    int32_t id;           /* 0 until a request has been submitted */
    bool closed;          /* the session has no more to do with it */
    bool head_only;       /* the request is a HEAD */
    bool tunnel;

    /* From the peer. */
    bool has_head; /* the final one has come, so another section is trailers */
    bool input_ended;
    uint8_t head_count;
    enum h2_verdict verdict; /* on a request's head; `stream.cause` says more */
    struct head *heads[H2_MAX_UNREAD_HEADS];
    struct evbuffer *input; /* NULL until there is some */
    int64_t declared;       /* the length of the body, or BODY_UNKNOWN */
    int64_t arrived;
    struct h2_window window;

    /* To the peer. */
    struct h2_fields *head, *trailers; /* until they are submitted */
    struct evbuffer *output;           /* NULL until there is some */
    size_t max_output;
    int queued; /* what has been submitted and not sent: sections, or one run of DATA */
    bool output_ended;
    bool finished; /* END_STREAM has been sent */
    bool blocked;  /* the owner waits for `output` to move */
};

static inline struct h2_stream *h2_stream_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct h2_stream, stream);
}

static inline size_t h2_length_of(const struct evbuffer *buffer)
{
    return buffer ? evbuffer_get_length(buffer) : 0;
}

/* NULL when memory is short. */
struct h2_stream *h2_stream_new(struct h2_connection *connection, const struct stream_ops *ops);

/* NULL once it is closed. */
struct h2_stream *h2_stream_find(struct h2_connection *connection, int32_t id);

void h2_stream_wake(const struct h2_stream *stream);

/* Ends the loan, and may free it. */
void h2_stream_release(struct h2_stream *stream);

/* Each of these three frees a stream that is not lent. A failure leaves what has ended whole. */
void h2_stream_on_closed(struct h2_stream *stream, enum failure failure, const char *cause);
void h2_stream_reset(struct h2_stream *stream, uint32_t code);
void h2_stream_abort(struct h2_stream *stream, enum failure failure, const char *cause);

/* Aborts it for a section that could not be decoded. */
void h2_stream_reject(struct h2_stream *stream, struct h2_decoded decoded);

/* Passes the connection's failure on to each of its streams. */
void h2_fail_streams(struct h2_connection *connection);

/* Appends to a buffer that may not exist yet. False when memory is short. */
bool h2_append(struct evbuffer **buffer, struct str data);

/* The session's events. */
void h2_stream_on_section(struct h2_stream *stream, bool ended);
void h2_stream_on_data(struct h2_stream *stream, struct str data);
void h2_stream_on_end(struct h2_stream *stream);
void h2_stream_on_sent(struct h2_stream *stream, const nghttp2_frame *frame);
void h2_stream_take_output(struct h2_stream *stream, char *payload, size_t length);

/* Takes over the encoding of `head`, which is NULL when memory was short. */
enum stream_status h2_write_fields(struct h2_stream *stream, const struct outgoing *head,
                                   struct h2_fields *fields);

void h2_attach(struct stream *base, struct task *owner);
enum stream_status h2_peek(struct stream *base, struct str *data);
void h2_consume(struct stream *base, size_t count);
enum stream_status h2_hold(struct stream *base);
enum stream_status h2_watch(struct stream *base, bool thorough);
enum stream_status h2_write(struct stream *base, struct str data, size_t *taken);
enum stream_status h2_write_end(struct stream *base, const struct head *trailers);
enum stream_status h2_flush(struct stream *base);
void h2_start_tunnel(struct stream *base);

/* The members of a stream_ops that are the same at both ends. */
#define H2_SHARED_OPS                                                                   \
    .attach = h2_attach, .peek = h2_peek, .consume = h2_consume, .hold = h2_hold,       \
    .watch = h2_watch, .write = h2_write, .write_end = h2_write_end, .flush = h2_flush, \
    .can_splice_in = stream_cannot_splice, .can_splice_out = stream_cannot_splice,      \
    .start_tunnel = h2_start_tunnel
