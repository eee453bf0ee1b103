/* What both ends of an HTTP/1 connection share: buffers, and bodies in either direction. */
#pragma once

#include "h1/body.h"
#include "h1/parse.h"
#include "io/buffer.h"
#include "io/socket.h"
#include "stream/stream.h"

enum h1_progress {
    H1_AT_HEAD,
    H1_AT_BODY,
    H1_AT_TRAILERS, /* reading only */
    H1_AT_FIN,      /* writing only: the close waits behind buffered bytes */
    H1_AT_END,
};

/* The narrow members keep an idle connection small. */
struct h1_connection {
    struct stream stream;
    struct socket socket;
    struct buffer *input;
    struct buffer *output;
    struct h1_body body;
    uint32_t scanned;
    uint32_t max_head;
    uint8_t reading;       /* enum h1_progress */
    uint8_t writing;       /* enum h1_progress */
    uint8_t write_framing; /* enum h1_framing */
    bool keep_alive;
    bool tunnel;
    bool eof;
    bool head_only; /* the request is a HEAD */
};

static inline struct h1_connection *h1_connection_of(const struct stream *stream)
{
    return CONTAINER_OF(stream, struct h1_connection, stream);
}

/* Closes the socket, with a reset where a plain close would pass for the end of a message. */
void h1_connection_fini(struct h1_connection *connection);

/* Forgets the finished exchange. */
void h1_connection_reset(struct h1_connection *connection);

enum stream_status h1_fail(struct h1_connection *connection, enum failure failure,
                           const char *cause);

/* One read into `input`. STREAM_END when the peer has closed. */
enum stream_status h1_fill(struct h1_connection *connection);

/* Reads until `parse` has a verdict, which is H1_INCOMPLETE unless the result is STREAM_OK. */
enum stream_status h1_read_section(struct h1_connection *connection,
                                   struct h1_parsed (*parse)(struct h1_connection *),
                                   struct h1_parsed *parsed);

/* The same for a section whose refusal needs no answer: any verdict but H1_COMPLETE fails. */
enum stream_status h1_expect_section(struct h1_connection *connection,
                                     struct h1_parsed (*parse)(struct h1_connection *),
                                     struct head **head);

void h1_begin_reading(struct h1_connection *connection, const struct head *head);

/* Makes room for the head at the tail of `output`. */
enum stream_status h1_reserve_head(struct h1_connection *connection, const struct outgoing *head);

void h1_attach(struct stream *stream, struct task *owner);
enum stream_status h1_peek(struct stream *stream, struct str *data);
void h1_consume(struct stream *stream, size_t count);
enum stream_status h1_hold(struct stream *stream);
enum stream_status h1_watch(struct stream *stream, bool thorough);
bool h1_can_splice_in(const struct stream *stream);
enum stream_status h1_splice_in(struct stream *stream, struct pipe *pipe);
enum stream_status h1_write(struct stream *stream, struct str data, size_t *taken);
enum stream_status h1_write_end(struct stream *stream, const struct head *trailers);
enum stream_status h1_flush(struct stream *stream);
bool h1_can_splice_out(const struct stream *stream);
enum stream_status h1_splice_out(struct stream *stream, struct pipe *pipe);
void h1_start_tunnel(struct stream *stream);

/* The members of a stream_ops that are the same at both ends. */
#define H1_SHARED_OPS                                                                   \
    .attach = h1_attach, .peek = h1_peek, .consume = h1_consume, .hold = h1_hold,       \
    .watch = h1_watch, .write = h1_write, .write_end = h1_write_end, .flush = h1_flush, \
    .can_splice_in = h1_can_splice_in, .can_splice_out = h1_can_splice_out,             \
    .splice_in = h1_splice_in, .splice_out = h1_splice_out, .start_tunnel = h1_start_tunnel
