/*
 * A response between its head and the decision on it. Rules may need the start of its body, a gRPC
 * call's status may be in its trailers, and an early cut can be retried only if nothing was passed
 * on. So some of the body is waited for, briefly, before the attempt reports its result.
 */
#pragma once

#include "body/preview.h"
#include "call/state.h"
#include "io/buffer.h"

/* All zeros has no response yet. */
struct screening {
    struct head *response;
    struct result result;
    struct buffer *held; /* the start of the body, which is to be read before the stream */
    struct preview *preview;
    int64_t began_us, until_us;
};

/*
 * The first takes over `response`. STREAM_OK once `result` is final. With STREAM_FAILED the stream
 * says why or, if it has not failed, memory is short.
 */
enum stream_status screening_begin(struct screening *screening, const struct call_state *call,
                                   struct head *response, bool reused);
enum stream_status screening_run(struct screening *screening, const struct call_state *call,
                                 struct stream *stream);
void screening_fini(struct screening *screening);

/* Whether it is a gRPC response whose status is still to come, and how to add that. */
bool screening_awaits_status(const struct screening *screening, const struct call_state *call);
void screening_take_status(struct screening *screening, const struct call_state *call,
                           const struct head *trailers);
