/* The spells of trouble that upstreams have had, kept for whoever comes to look afterwards. */
#pragma once

#include "admin/series.h"
#include "observe/stops.h"

enum {
    INCIDENTS_KEPT = 20
};

struct incident {
    char upstream[STOP_UPSTREAM_SIZE];
    enum health severity; /* at its worst */
    int overdue;          /* the most requests that hung at once */
    bool ongoing;
    struct trouble trouble;
};

/* All zeros has none. A new one takes the place of the one that weighs least. */
struct incidents {
    struct incident items[INCIDENTS_KEPT];
    size_t count;
};

/* A collection calls these in turn: the first for each tally, and the second for each series. */
void incidents_count(struct series *series, const struct tally *tally);
void incidents_review(struct incidents *incidents, struct series *series, int64_t now_us);

/* Ends the collection: puts the weightiest first, and ends those of upstreams that have gone. */
void incidents_settle(struct incidents *incidents, int64_t now_us);
