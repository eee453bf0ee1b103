/* How much a peer may send on one stream before its reader has taken any. No I/O. */
#pragma once

#include "base/time.h"

#include <stdbool.h>
#include <stddef.h>

enum {
    H2_FIRST_WINDOW = 65535, /* the protocol's own */
    H2_MAX_WINDOW = 16 * 1024 * 1024,
    /* What all the windows of the process may have grown by, together. */
    H2_MAX_GROWTH = 256 * 1024 * 1024,
};

struct h2_window {
    int32_t size;
    int32_t grown; /* the part of `size` that counts towards H2_MAX_GROWTH */
    int64_t read;  /* since `since_us` */
    int64_t since_us;
};

void h2_window_init(struct h2_window *window, int64_t now_us);
void h2_window_fini(struct h2_window *window);

/* Notes what the reader took. Returns whether `size` has grown. */
bool h2_window_on_read(struct h2_window *window, size_t count, int64_t round_trip_us,
                       int64_t now_us);
