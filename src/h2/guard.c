/*
 * libnghttp2 drops some frames without a callback, so this finds the frames' headers by itself.
 *
 * A client pays for each control frame from a bucket. What we send fills it too, since a large
 * response is rightly met with many WINDOW_UPDATEs and PINGs.
 */
#include "h2/guard.h"

#include <netinet/in.h>
#include <sys/param.h>

#define FREE_RESET_AGE_US (100 * MILLISECOND_US)

enum {
    CREDIT_PER_FRAME = 2,
    BYTES_PER_CREDIT = 512,
};

void h2_guard_init(struct h2_guard *guard, int64_t now_us)
{
    *guard = (struct h2_guard){
        .credit = H2_CONTROL_BURST,
        .refilled_us = now_us,
        .last_opened_id = -1,
        .payload_left = NGHTTP2_CLIENT_MAGIC_LEN,
    };
}

static void refill(struct h2_guard *guard, int64_t now_us)
{
    const int64_t step_us = SECOND_US / H2_CONTROL_PER_SECOND;
    int64_t earned = (now_us - guard->refilled_us) / step_us;
    guard->refilled_us += earned * step_us;
    guard->credit = MAX(guard->credit, MIN(guard->credit + earned, H2_CONTROL_BURST));
}

static bool carries_message(const nghttp2_frame_hd *frame)
{
    return frame->type == NGHTTP2_HEADERS ||
           (frame->type == NGHTTP2_DATA &&
            (frame->length > 0 || (frame->flags & NGHTTP2_FLAG_END_STREAM)));
}

static void note_opened(struct h2_guard *guard, int32_t id)
{
    if (id - 2 > guard->last_opened_id) {
        guard->skipped_from = guard->last_opened_id;
        guard->skipped_until = id;
    }
    guard->last_opened_id = id;
}

/* RFC 9113, sections 5.1 and 5.1.1. Frames may still be on their way to a stream that we reset. */
static void check_stream(struct h2_guard *guard, nghttp2_session *session,
                         const nghttp2_frame_hd *frame)
{
    int32_t id = frame->stream_id;
    if (id > guard->last_opened_id) {
        if (frame->type == NGHTTP2_HEADERS) {
            note_opened(guard, id);
        }
        return;
    }
    if (nghttp2_session_find_stream(session, id)) {
        return;
    }
    guard->credit -= frame->type == NGHTTP2_HEADERS;
    if (id > guard->skipped_from && id < guard->skipped_until) {
        nghttp2_session_terminate_session(session, NGHTTP2_PROTOCOL_ERROR);
    } else if (id <= guard->last_reset_id ||
               id > nghttp2_session_get_last_proc_stream_id(session)) {
        return;
    } else if (frame->type == NGHTTP2_HEADERS) {
        nghttp2_session_terminate_session(session, NGHTTP2_STREAM_CLOSED);
    } else {
        guard->last_reset_id = id;
        nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_STREAM_CLOSED);
    }
}

static nghttp2_frame_hd read_header(const uint8_t header[H2_FRAME_HEADER_SIZE])
{
    uint32_t length_and_type, id;
    memcpy(&length_and_type, header, sizeof length_and_type);
    memcpy(&id, header + 5, sizeof id);
    return (nghttp2_frame_hd){.length = ntohl(length_and_type) >> 8,
                              .type = header[3],
                              .flags = header[4],
                              .stream_id = (int32_t)(ntohl(id) & INT32_MAX)};
}

static void judge(struct h2_guard *guard, nghttp2_session *session, int64_t now_us)
{
    nghttp2_frame_hd frame = read_header(guard->header);
    guard->payload_left = (uint32_t)frame.length;
    refill(guard, now_us);
    if (!carries_message(&frame)) {
        guard->credit--;
    } else if (frame.stream_id % 2 == 1) {
        check_stream(guard, session, &frame);
    }
    if (guard->credit < 0) {
        nghttp2_session_terminate_session(session, NGHTTP2_ENHANCE_YOUR_CALM);
    }
}

size_t h2_guard_inspect(struct h2_guard *guard, nghttp2_session *session, struct str input,
                        int64_t now_us)
{
    size_t taken = 0;
    if (guard->payload_left == 0) {
        taken = MIN(input.len, sizeof guard->header - guard->header_length);
        memcpy(guard->header + guard->header_length, input.ptr, taken);
        guard->header_length = (uint8_t)((guard->header_length + taken) % sizeof guard->header);
        if (guard->header_length == 0) {
            judge(guard, session, now_us);
        }
    }
    size_t payload = MIN(input.len - taken, guard->payload_left);
    guard->payload_left -= (uint32_t)payload;
    return taken + payload;
}

/*
 * When an upstream hangs, a busy client gives up on every call, and must not lose its connection
 * for that. The limit on streams already bounds the rate of resets that come this late.
 */
void h2_guard_on_reset(struct h2_guard *guard, int64_t age_us)
{
    guard->credit += age_us >= FREE_RESET_AGE_US;
}

/* The other codes answer a fault of the client's, which must cost as much as its own reset. */
static bool is_our_choice(uint32_t code)
{
    return code == NGHTTP2_NO_ERROR || code == NGHTTP2_INTERNAL_ERROR ||
           code == NGHTTP2_CONNECT_ERROR || code == NGHTTP2_CANCEL;
}

void h2_guard_on_sent(struct h2_guard *guard, const nghttp2_frame *frame)
{
    if (frame->hd.type == NGHTTP2_RST_STREAM) {
        guard->last_reset_id = MAX(guard->last_reset_id, frame->hd.stream_id);
        guard->credit -= !is_our_choice(frame->rst_stream.error_code);
    } else if (carries_message(&frame->hd)) {
        guard->credit += CREDIT_PER_FRAME + (int64_t)frame->hd.length / BYTES_PER_CREDIT;
    }
}
