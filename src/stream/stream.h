/*
 * One request and its response on one hop, whatever the wire version.
 *
 * No call blocks or calls back. After STREAM_AGAIN the stream wakes its owner when there may be
 * progress. Reading and writing end independently. The owner is the task that the stream is lent
 * to, until it closes the stream.
 */
#pragma once

#include "http/failure.h"
#include "http/head.h"
#include "io/loop.h"
#include "io/pipe.h"

enum stream_status {
    STREAM_OK,
    STREAM_AGAIN,
    STREAM_END,
    STREAM_FAILED,
};

struct stream {
    const struct stream_ops *ops;
    struct head *trailers; /* after the body's end, if it had any; the stream frees them */
    const char *cause;     /* with a failure: a constant phrase */
    enum failure failure;
    bool sent;     /* a byte of this message has left */
    bool refused;  /* with a failure: the peer says that it never began on this message */
    bool received; /* a byte of the peer's message has arrived */
};

struct stream_ops {
    void (*attach)(struct stream *stream, struct task *owner);

    /* The next response head, interim or final, which the caller frees. Towards upstreams only. */
    enum stream_status (*read_head)(struct stream *stream, struct head **head);

    /* Shows some of the body, until the next call. STREAM_END once all of it is consumed. */
    enum stream_status (*peek)(struct stream *stream, struct str *data);
    void (*consume)(struct stream *stream, size_t count);

    /* Buffers a body of known length: STREAM_OK once all of it is in. */
    enum stream_status (*hold)(struct stream *stream);

    /*
     * After the peer's message: STREAM_AGAIN while it is there, STREAM_END when it will send no
     * more, STREAM_FAILED when it is gone. `thorough` asks the kernel instead of trusting events.
     */
    enum stream_status (*watch)(struct stream *stream, bool thorough);

    /* These three only buffer. A head with no source gets room for its whole body too. */
    enum stream_status (*write_head)(struct stream *stream, const struct outgoing *head);
    enum stream_status (*write)(struct stream *stream, struct str data, size_t *taken);
    enum stream_status (*write_end)(struct stream *stream, const struct head *trailers);
    enum stream_status (*flush)(struct stream *stream);

    /* Whether the next bytes of the body can go through a pipe, in place of peek or write. */
    bool (*can_splice_in)(const struct stream *stream);
    bool (*can_splice_out)(const struct stream *stream);
    enum stream_status (*splice_in)(struct stream *stream, struct pipe *pipe);
    enum stream_status (*splice_out)(struct stream *stream, struct pipe *pipe);

    /* From here on, each direction is a body that lasts until its sender closes it. */
    void (*start_tunnel)(struct stream *stream);

    /* Hands it back to its connection. The peer will see that an unended message was cut. */
    void (*close)(struct stream *stream);
};

/* Stands for can_splice_in and can_splice_out in a stream that has no socket of its own. */
static inline bool stream_cannot_splice(const struct stream *stream)
{
    (void)stream;
    return false;
}
