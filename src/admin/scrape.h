/*
 * A reply about every upstream, written a part at a time.
 *
 * With thousands of upstreams such a reply runs to many megabytes. So it is made only as fast as
 * its client reads, and the loop serves others in between. It lists the series that were there
 * when it began, each with its counts at the time its part is written.
 */
#pragma once

#include "admin/history.h"

#include <event2/buffer.h>

struct scrape {
    /* Adds the part numbered `part` to `out`. False when memory is short. */
    bool (*write_part)(const struct scrape *scrape, size_t part, struct evbuffer *out);
    size_t part_count, next_part;
    const struct history *history;
    size_t count;
    struct series *series[];
};

enum scrape_state {
    SCRAPE_UNFINISHED,
    SCRAPE_FINISHED,
    SCRAPE_FAILED,
};

/* The caller sets `write_part` and `part_count`. NULL when memory is short. */
struct scrape *scrape_new(const struct history *history);
void scrape_free(struct scrape *scrape);

/* Adds parts to `out` until it holds at least `size` bytes, or none is left. */
enum scrape_state scrape_write(struct scrape *scrape, struct evbuffer *out, size_t size);
