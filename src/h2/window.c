/*
 * A window is also what a stalled reader costs. So it starts small, and grows only while it is
 * what holds the stream back: while the reader empties it about once in each round trip.
 */
#include "h2/window.h"

#include "base/quota.h"

#include <sys/param.h>

/* Stands for the peer's and our own delays, which dwarf a short path's round trip. */
#define SLACK_US (10 * MILLISECOND_US)

enum {
    GROWTH = 4,
    /* A window need not be larger than it takes to carry this rate over the path. */
    BYTES_PER_US = 256,
    SHORT_PATH_WINDOW = GROWTH * H2_FIRST_WINDOW,
};

static struct quota growth;

void h2_window_init(struct h2_window *window, int64_t now_us)
{
    *window = (struct h2_window){.size = H2_FIRST_WINDOW, .since_us = now_us};
}

void h2_window_fini(struct h2_window *window)
{
    if (window->grown > 0) {
        quota_give_back(&growth, window->grown);
    }
}

bool h2_window_on_read(struct h2_window *window, size_t count, int64_t round_trip_us,
                       int64_t now_us)
{
    window->read += (int64_t)count;
    if (window->read < window->size / 2) {
        return false;
    }
    bool binds = now_us - window->since_us <= 2 * round_trip_us + SLACK_US;
    window->read = 0;
    window->since_us = now_us;
    int64_t useful = MIN(MAX(round_trip_us * BYTES_PER_US, SHORT_PATH_WINDOW), H2_MAX_WINDOW);
    int64_t more = MIN((int64_t)window->size * GROWTH, useful) - window->size;
    if (!binds || more <= 0 || !quota_take(&growth, more, H2_MAX_GROWTH)) {
        return false;
    }
    window->size += (int32_t)more;
    window->grown += (int32_t)more;
    return true;
}
