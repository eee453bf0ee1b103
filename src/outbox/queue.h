/* The rows of endpoints and of pending deliveries, and the counts and lanes that follow them. */
#pragma once

#include "outbox/id.h"
#include "outbox/schedule.h"
#include "store/db.h"

/* A lane is the deliveries to one endpoint with one Retryd-Order, and is known by their hash. */
enum {
    LANE_SIZE = 16
};

struct queue_endpoint {
    int64_t id;
    int64_t pending;
    struct pace pace;
    enum endpoint_state saved_state;
};

struct queue_delivery {
    struct delivery_id id;
    enum delivery_state state;
    int64_t endpoint;
    struct progress progress;
    bool has_turn; /* it is pending, and waits behind no other */
    size_t lane_size;
    char lane[LANE_SIZE];
};

bool queue_read_endpoint(struct db *db, int64_t id, struct queue_endpoint *endpoint);

/* Writes its pace, and has the scheduler look at it at `due_us`. */
void queue_write_endpoint(struct db *db, struct queue_endpoint *endpoint, int64_t due_us,
                          bool busy);

/* Has the scheduler look at it by then, if it would not have anyway. */
void queue_visit_by(struct db *db, int64_t endpoint, int64_t due_us);

/* False when no delivery has that number. The caller compares the rest of the id. */
bool queue_read_delivery(struct db *db, int64_t seq, struct queue_delivery *delivery);
bool queue_find_delivery(struct db *db, struct delivery_id id, struct queue_delivery *delivery);

/*
 * Counts one more pending delivery at an endpoint, which it makes if need be, and returns that.
 * The scheduler looks at it as soon as a try could start, and by `latest_us` in any case.
 */
int64_t queue_join(struct db *db, struct str url, struct str upstream, int64_t latest_us);

/* The due time of a delivery that joins this lane, which is empty for none: now, or NULL. */
struct db_value queue_first_due(struct db *db, struct str lane);

/* Ends a pending delivery, and gives the next in its lane its turn. */
void queue_finish(struct db *db, const struct queue_delivery *delivery, enum delivery_state state,
                  int64_t keep_us);

/* The backoff of its deliveries that were tried since then ends by `by_us`, but no named wait. */
void queue_hasten(struct db *db, int64_t endpoint, int64_t since_us, int64_t by_us);
