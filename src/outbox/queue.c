/* The statements that the scheduler, submissions and the operator's commands share. */
#include "outbox/queue.h"

enum {
    /* An outage leaves few deliveries in backoff, since most are never tried during it. */
    MAX_HASTENED = 4096
};

bool queue_read_endpoint(struct db *db, int64_t id, struct queue_endpoint *endpoint)
{
    sqlite3_stmt *row = db_row(db,
                               "SELECT pending, state, width, probes, not_before_us, "
                               "failing_since_us, failed_us, failing_for_us, enabled_us "
                               "FROM endpoints WHERE id = ?",
                               &DB_INT(id));
    if (!row) {
        return false;
    }
    struct pace pace = {
        .state = (enum endpoint_state)db_int(row, 1),
        .width = (int)db_int(row, 2),
        .probes = (int)db_int(row, 3),
        .not_before_us = db_int(row, 4),
        .failing_since_us = db_int(row, 5),
        .failed_us = db_int(row, 6),
        .failing_for_us = db_int(row, 7),
        .enabled_us = db_int(row, 8),
    };
    *endpoint = (struct queue_endpoint){id, db_int(row, 0), pace, pace.state};
    sqlite3_reset(row);
    return true;
}

void queue_write_endpoint(struct db *db, struct queue_endpoint *endpoint, int64_t due_us, bool busy)
{
    const struct pace *pace = &endpoint->pace;
    db_run(db,
           "UPDATE endpoints SET due_us = ?, busy = ?, state = ?, width = ?, probes = ?, "
           "not_before_us = ?, failing_since_us = ?, failed_us = ?, failing_for_us = ?, "
           "enabled_us = ? WHERE id = ?",
           DB_VALUES(DB_INT(due_us), DB_INT(busy), DB_INT(pace->state), DB_INT(pace->width),
                     DB_INT(pace->probes), DB_INT(pace->not_before_us),
                     DB_INT(pace->failing_since_us), DB_INT(pace->failed_us),
                     DB_INT(pace->failing_for_us), DB_INT(pace->enabled_us), DB_INT(endpoint->id)));
    int change = (pace->state == ENDPOINT_DISABLED) - (endpoint->saved_state == ENDPOINT_DISABLED);
    if (change != 0) {
        db_run(db, "UPDATE totals SET disabled = disabled + ?", &DB_INT(change));
    }
    endpoint->saved_state = pace->state;
}

bool queue_read_delivery(struct db *db, int64_t seq, struct queue_delivery *delivery)
{
    sqlite3_stmt *row = db_row(db,
                               "SELECT nonce, state, endpoint, failures, queued_us, due_us, "
                               "not_before_us, lane FROM deliveries WHERE seq = ?",
                               &DB_INT(seq));
    if (!row) {
        return false;
    }
    *delivery = (struct queue_delivery){
        .id = {seq, db_int(row, 0)},
        .state = (enum delivery_state)db_int(row, 1),
        .endpoint = db_int(row, 2),
        .progress = {(int)db_int(row, 3), db_int(row, 4), db_int(row, 5), db_int(row, 6)},
        .has_turn = !db_is_null(row, 5),
    };
    struct str lane = db_bytes(db, row, 7);
    delivery->lane_size = lane.len == LANE_SIZE ? LANE_SIZE : 0;
    str_put(delivery->lane, (struct str){lane.ptr, delivery->lane_size});
    sqlite3_reset(row);
    return true;
}

bool queue_find_delivery(struct db *db, struct delivery_id id, struct queue_delivery *delivery)
{
    return queue_read_delivery(db, id.seq, delivery) && delivery->id.nonce == id.nonce;
}

static void count_pending(struct db *db, int64_t endpoint, int change)
{
    db_run(db, "UPDATE endpoints SET pending = pending + ? WHERE id = ?",
           DB_VALUES(DB_INT(change), DB_INT(endpoint)));
    db_run(db, "UPDATE totals SET pending = pending + ?", &DB_INT(change));
}

void queue_visit_by(struct db *db, int64_t endpoint, int64_t due_us)
{
    db_run(db, "UPDATE endpoints SET due_us = ?1 WHERE id = ?2 AND due_us > ?1",
           DB_VALUES(DB_INT(due_us), DB_INT(endpoint)));
}

int64_t queue_join(struct db *db, struct str url, struct str upstream, int64_t latest_us)
{
    int64_t now_us = db_now_us(db);
    int64_t id;
    sqlite3_stmt *row =
        db_row(db, "SELECT id, due_us, not_before_us FROM endpoints WHERE url = ? AND upstream = ?",
               DB_VALUES(DB_TEXT(url), DB_TEXT(upstream)));
    if (row) {
        int64_t due_us = time_min(time_max(now_us, db_int(row, 2)), latest_us);
        bool sooner = due_us < db_int(row, 1);
        id = db_int(row, 0);
        sqlite3_reset(row);
        if (sooner) {
            queue_visit_by(db, id, due_us);
        }
    } else {
        db_run(db, "INSERT INTO endpoints (url, upstream, due_us, width) VALUES (?, ?, ?, ?)",
               DB_VALUES(DB_TEXT(url), DB_TEXT(upstream), DB_INT(now_us), DB_INT(WIDTH_FIRST)));
        id = db_inserted(db);
    }
    count_pending(db, id, 1);
    return id;
}

static sqlite3_stmt *first_in_lane(struct db *db, struct str lane)
{
    return lane.len == 0 ? NULL
                         : db_row(db,
                                  "SELECT seq, endpoint FROM deliveries INDEXED BY "
                                  "deliveries_by_lane WHERE lane = ? AND state = 0 "
                                  "ORDER BY seq LIMIT 1",
                                  &DB_BLOB(lane));
}

struct db_value queue_first_due(struct db *db, struct str lane)
{
    sqlite3_stmt *ahead = first_in_lane(db, lane);
    sqlite3_reset(ahead);
    return ahead ? DB_NULL : DB_INT(db_now_us(db));
}

static void pass_turn(struct db *db, struct str lane)
{
    sqlite3_stmt *next = first_in_lane(db, lane);
    if (next) {
        int64_t seq = db_int(next, 0);
        int64_t endpoint = db_int(next, 1);
        sqlite3_reset(next);
        db_run(db, "UPDATE deliveries SET due_us = ? WHERE seq = ?",
               DB_VALUES(DB_INT(db_now_us(db)), DB_INT(seq)));
        queue_visit_by(db, endpoint, db_now_us(db));
    }
}

void queue_finish(struct db *db, const struct queue_delivery *delivery, enum delivery_state state,
                  int64_t keep_us)
{
    db_run(db,
           "UPDATE deliveries SET state = ?, forget_us = ?, endpoint = NULL, due_us = NULL "
           "WHERE seq = ?",
           DB_VALUES(DB_INT(state), DB_INT(db_now_us(db) + keep_us), DB_INT(delivery->id.seq)));
    count_pending(db, delivery->endpoint, -1);
    if (delivery->has_turn) {
        pass_turn(db, (struct str){delivery->lane, delivery->lane_size});
    }
}

void queue_hasten(struct db *db, int64_t endpoint, int64_t since_us, int64_t by_us)
{
    db_run(db,
           "UPDATE deliveries SET due_us = max(?1, not_before_us) WHERE tried_us >= ?2 AND seq IN "
           "(SELECT seq FROM deliveries WHERE endpoint = ?3 AND due_us > ?1 LIMIT ?4)",
           DB_VALUES(DB_INT(by_us), DB_INT(since_us), DB_INT(endpoint), DB_INT(MAX_HASTENED)));
}
