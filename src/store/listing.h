/*
 * Reads deliveries and endpoints for an operator. Each function is called from a job's `run`. A
 * page is a short walk along an index, so a listing of any length holds up no other job.
 */
#pragma once

#include "store/db.h"
#include "store/schema.h"

enum {
    LISTING_PAGE_SIZE = 100,
    LISTING_ANY_STATE = -1,
};

/* In both of these, texts are borrowed, times are on the wall clock, and 0 or empty is "none". */
struct listed_delivery {
    int64_t seq, nonce;
    enum delivery_state state;
    enum endpoint_state endpoint_state; /* of a pending one */
    struct str upstream, method, url;
    int64_t tries, last_status;
    struct str last_error;
    int64_t accepted_us, last_try_us, next_try_us;
    /* Only listing_find gives these. */
    struct str fields;
    int64_t body_size;
};

struct listed_endpoint {
    struct str url, upstream;
    enum endpoint_state state;
    int64_t pending;
    int64_t oldest_us, last_failure_us, next_try_us;
};

/* Where a listing has got to. All zeros is its start. */
struct listing_cursor {
    int64_t row, forget_us;
    int64_t last_row; /* the newest at the start, so that a listing ends however fast rows come */
    bool more;
};

typedef void delivery_visitor(void *context, struct db *db, const struct listed_delivery *delivery);
typedef void endpoint_visitor(void *context, struct db *db, const struct listed_endpoint *endpoint);

/*
 * Each visits the next page, and moves the cursor past it. Deliveries come oldest first, except
 * that those of one finished state come in the order in which they will be forgotten.
 */
void listing_deliveries(struct db *db, int state, struct listing_cursor *cursor,
                        delivery_visitor *visit, void *context);
void listing_endpoints(struct db *db, struct listing_cursor *cursor, endpoint_visitor *visit,
                       void *context);

/* False when there is no such delivery. */
bool listing_find(struct db *db, int64_t seq, int64_t nonce, delivery_visitor *visit,
                  void *context);
