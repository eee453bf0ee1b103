/* A reply about every upstream, written a part at a time. */
#include "admin/scrape.h"

#include <stdlib.h>

struct scrape *scrape_new(const struct history *history)
{
    struct scrape *scrape =
        calloc(1, sizeof(*scrape) + history->by_name.count * sizeof(struct series *));
    if (scrape == NULL) {
        return NULL;
    }
    scrape->history = history;
    LIST_EACH (node, &history->series) {
        struct series *series = CONTAINER_OF(node, struct series, link);
        series->references++;
        scrape->series[scrape->count++] = series;
    }
    return scrape;
}

void scrape_free(struct scrape *scrape)
{
    for (size_t i = 0; scrape != NULL && i < scrape->count; i++) {
        series_release(scrape->series[i]);
    }
    free(scrape);
}

enum scrape_state scrape_write(struct scrape *scrape, struct evbuffer *out, size_t size)
{
    while (scrape->next_part < scrape->part_count) {
        if (evbuffer_get_length(out) >= size) {
            return SCRAPE_UNFINISHED;
        }
        if (!scrape->write_part(scrape, scrape->next_part++, out)) {
            return SCRAPE_FAILED;
        }
    }
    return SCRAPE_FINISHED;
}
