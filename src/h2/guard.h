/* Watches a client's frames for what libnghttp2 lets pass: floods, and frames on closed streams. */
#pragma once

#include "base/str.h"
#include "base/time.h"

#include <nghttp2/nghttp2.h>

enum {
    H2_FRAME_HEADER_SIZE = 9,
    H2_MAX_STREAMS = 1000, /* at once, on one connection */
    /* Frames that carry no part of a message: resets, PINGs, SETTINGS and the like. */
    H2_CONTROL_BURST = 2000,
    H2_CONTROL_PER_SECOND = 500,
};

struct h2_guard {
    int64_t credit; /* in control frames */
    int64_t refilled_us;
    int32_t last_opened_id;
    int32_t last_reset_id;               /* the highest that we have reset */
    int32_t skipped_from, skipped_until; /* the latest ids that the client left out */
    uint32_t payload_left;
    uint8_t header_length;
    uint8_t header[H2_FRAME_HEADER_SIZE];
};

void h2_guard_init(struct h2_guard *guard, int64_t now_us);

/*
 * Returns how much of `input` belongs to one frame, which the session must get next. If that frame
 * is an offence, the session has been told how to answer.
 */
size_t h2_guard_inspect(struct h2_guard *guard, nghttp2_session *session, struct str input,
                        int64_t now_us);

/* The client has reset a stream that was open for this long. */
void h2_guard_on_reset(struct h2_guard *guard, int64_t age_us);

void h2_guard_on_sent(struct h2_guard *guard, const nghttp2_frame *frame);
