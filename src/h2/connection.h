/*
 * What both ends of an HTTP/2 connection share: a socket, a libnghttp2 session, and its streams.
 *
 * Streams put their frames into one buffer, and the connection's task writes it once they have all
 * had their turn.
 */
#pragma once

#include "h2/decode.h"
#include "h2/guard.h"
#include "h2/liveness.h"
#include "io/socket.h"
#include "stream/stream.h"

enum {
    /* Frames gather up to this much for one write. */
    H2_WRITE_SIZE = 48 * 1024
};

struct h2_connection;
struct h2_stream;

/* What each end does with a connection. A callback may run inside libnghttp2, so it only notes. */
struct h2_role {
    void (*run)(struct task *task);

    /* A server's only: the client has begun a stream. NULL when memory is short. */
    struct h2_stream *(*on_stream)(struct h2_connection *connection, int32_t id);

    /* `section` holds a request, or a response that may be interim. */
    void (*on_head)(struct h2_stream *stream, bool ended);

    /* A server's only: the request has ended. */
    void (*on_end)(struct h2_stream *stream);

    /* The connection is over, and its streams must be told. */
    void (*on_failure)(struct h2_connection *connection);
};

struct h2_connection {
    struct task task;
    struct socket socket;
    const struct h2_role *role;
    nghttp2_session *session;
    struct h2_guard *guard; /* a server's only */
    struct buffer *output;
    struct list streams;
    struct h2_stream *found; /* by the last search, and still open */
    int stream_count;
    size_t max_head;
    struct h2_section section; /* no frame can come between the parts of one */
    struct h2_liveness liveness;
    int64_t started_us;
    int64_t round_trip_us; /* 0 until our SETTINGS are acknowledged */
    enum failure failure;  /* once it is over */
    const char *cause;
    bool has_settings; /* the peer's SETTINGS have come */
    bool ping_acked;   /* since whoever cares last cleared it */
    bool sent_error;   /* we have told the peer that it broke the protocol */
    bool blocked;      /* the last write found the socket full */
    bool unwritable;   /* a write has failed */
};

/* Takes over the socket, and closes it on failure. With a guard it is a server's. */
bool h2_connection_init(struct h2_connection *connection, const struct h2_role *role,
                        struct socket *socket, struct h2_guard *guard, size_t max_head);

/* No stream is lent. */
void h2_connection_fini(struct h2_connection *connection);

/* Ends it, and fails the streams that are not over. */
void h2_connection_fail(struct h2_connection *connection, enum failure failure, const char *cause);

/* Takes bytes that the peer has sent. */
void h2_connection_feed(struct h2_connection *connection, struct str input);

/* For its task. The first reads what has come; the second checks on the peer, and writes. */
void h2_connection_receive(struct h2_connection *connection);
void h2_connection_send(struct h2_connection *connection);

/* Each moves the frames that are ready into `output`. The second wakes the task to write them. */
void h2_connection_produce(struct h2_connection *connection);
void h2_connection_gather(struct h2_connection *connection);

/* Writes what the socket takes of `output`. Returns whether that was all of it. */
bool h2_connection_write(struct h2_connection *connection);
