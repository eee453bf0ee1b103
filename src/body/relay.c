/* The one loop that every body and every tunnel passes through: by splice where it can. */
#include "body/relay.h"

#include <sys/param.h>

/* What one turn may move. A small piece counts for more, since it costs a call all the same. */
enum {
    TURN_BYTES = 1536 * 1024,
    MIN_PIECE_BYTES = 2048,
};

void relay_init(struct relay *relay, struct stream *source, struct stream *sink,
                struct pipe_pool *pipes)
{
    *relay = (struct relay){
        .source = source,
        .sink = sink,
        .pipes = pipes,
        .moved_us = loop_now_us(),
        .status = RELAY_STARVED,
    };
}

void relay_fini(struct relay *relay)
{
    if (relay->pipe) {
        pipe_give_back(relay->pipes, relay->pipe);
        relay->pipe = NULL;
    }
}

static enum relay_status status_after_sink(enum stream_status status, enum relay_status when_done)
{
    if (status == STREAM_OK) {
        return when_done;
    }
    return status == STREAM_AGAIN ? RELAY_BLOCKED : RELAY_SINK_FAILED;
}

/* Each step returns true when it moved bytes, and otherwise sets the relay's status. */

static inline bool stop_at_source(struct relay *relay, enum stream_status status)
{
    struct stream *sink = relay->sink;
    relay_fini(relay);
    if (status == STREAM_END) {
        status = sink->ops->write_end(sink, relay->source->trailers);
        relay->status = status_after_sink(status, RELAY_ENDED);
    } else if (status == STREAM_AGAIN) {
        relay->status = status_after_sink(sink->ops->flush(sink), RELAY_STARVED);
    } else {
        relay->status = RELAY_SOURCE_FAILED;
    }
    return false;
}

static bool stop_at_sink(struct relay *relay, enum stream_status status)
{
    relay->status = status_after_sink(status, RELAY_BLOCKED);
    return false;
}

static bool empty_pipe(struct relay *relay)
{
    enum stream_status status = relay->sink->ops->splice_out(relay->sink, relay->pipe);
    return status == STREAM_OK || stop_at_sink(relay, status);
}

static bool fill_pipe(struct relay *relay, size_t *taken)
{
    enum stream_status status = relay->source->ops->splice_in(relay->source, relay->pipe);
    *taken = relay->pipe->bytes;
    return status == STREAM_OK || stop_at_source(relay, status);
}

static bool copy(struct relay *relay, size_t *taken)
{
    struct str data;
    enum stream_status status = relay->source->ops->peek(relay->source, &data);
    if (status != STREAM_OK) {
        return stop_at_source(relay, status);
    }
    status = relay->sink->ops->write(relay->sink, data, taken);
    if (status != STREAM_OK) {
        return stop_at_sink(relay, status);
    }
    relay->source->ops->consume(relay->source, *taken);
    return true;
}

static bool ready_to_splice(struct relay *relay)
{
    if (!relay->source->ops->can_splice_in(relay->source) ||
        !relay->sink->ops->can_splice_out(relay->sink)) {
        return false;
    }
    if (!relay->pipe) {
        relay->pipe = pipe_take(relay->pipes);
    }
    return relay->pipe != NULL;
}

static bool step(struct relay *relay, size_t *taken)
{
    if (relay->pipe && relay->pipe->bytes > 0) {
        return empty_pipe(relay);
    }
    return ready_to_splice(relay) ? fill_pipe(relay, taken) : copy(relay, taken);
}

enum relay_status relay_pump(struct relay *relay, struct task *owner)
{
    if (!relay_is_open(relay->status)) {
        return relay->status;
    }
    for (size_t spent = 0; spent < TURN_BYTES;) {
        size_t taken = 0; /* from the source */
        if (!step(relay, &taken)) {
            return relay->status;
        }
        relay->moved = true;
        relay->moved_us = loop_now_us();
        spent += MAX(taken, MIN_PIECE_BYTES);
    }
    task_yield(owner);
    relay->status = RELAY_BLOCKED;
    return relay->status;
}

enum relay_status relay_drain(struct relay *relay, struct task *owner)
{
    if (relay_pump(relay, owner) != RELAY_ENDED) {
        return relay->status;
    }
    enum relay_status status = status_after_sink(relay->sink->ops->flush(relay->sink), RELAY_ENDED);
    if (status == RELAY_SINK_FAILED) {
        relay->status = status;
    }
    return status;
}
