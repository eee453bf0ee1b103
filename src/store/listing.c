/* The queries behind `retryd outbox`. */
#include "store/listing.h"

#include "base/time.h"

/* A delivery has no next try while it waits for its turn, or its endpoint gets none. */
#define DELIVERY_COLUMNS                                                                      \
    "d.seq, d.nonce, d.state, e.state, d.upstream, d.method, d.url, d.tries, d.last_status, " \
    "d.last_error, d.accepted_us, d.tried_us, "                                               \
    "iif(e.state < 2, max(d.due_us, d.not_before_us, e.not_before_us), NULL), d.forget_us"
#define DELIVERY_TABLES "deliveries d LEFT JOIN endpoints e ON e.id = d.endpoint"
/* One that has been kept for long enough counts as absent until it is swept. ?1 is the time. */
#define WHERE_KEPT " WHERE coalesce(d.forget_us > ?1, true) AND "
#define DELIVERIES_WHERE "SELECT " DELIVERY_COLUMNS " FROM " DELIVERY_TABLES WHERE_KEPT

enum {
    COLUMN_FORGET = 13,
    COLUMN_FIELDS,
    COLUMN_BODY_SIZE,
};

static int64_t time_at(struct db *db, sqlite3_stmt *row, int column)
{
    return db_is_null(row, column) ? 0 : db_wall_us(db, db_int(row, column));
}

/* What is overdue is tried as soon as it can be, and not in the past. */
static int64_t due_at(struct db *db, sqlite3_stmt *row, int column)
{
    return db_is_null(row, column) ? 0
                                   : db_wall_us(db, time_max(db_int(row, column), db_now_us(db)));
}

static int state_at(struct db *db, sqlite3_stmt *row, int column, int last)
{
    int64_t state = db_int(row, column);
    if (state < 0 || state > last) {
        db_fail(db, SQLITE_CORRUPT);
        return 0;
    }
    return (int)state;
}

static struct listed_delivery read_delivery(struct db *db, sqlite3_stmt *row)
{
    return (struct listed_delivery){
        .seq = db_int(row, 0),
        .nonce = db_int(row, 1),
        .state = state_at(db, row, 2, DELIVERY_FAILED),
        .endpoint_state = state_at(db, row, 3, ENDPOINT_UNROUTED),
        .upstream = db_bytes(db, row, 4),
        .method = db_bytes(db, row, 5),
        .url = db_bytes(db, row, 6),
        .tries = db_int(row, 7),
        .last_status = db_int(row, 8),
        .last_error = db_bytes(db, row, 9),
        .accepted_us = time_at(db, row, 10),
        .last_try_us = time_at(db, row, 11),
        .next_try_us = due_at(db, row, 12),
    };
}

static void find_last_row(struct db *db, struct listing_cursor *cursor, const char *sql)
{
    if (cursor->last_row == 0) {
        cursor->last_row = db_number(db, sql, NULL);
    }
}

static sqlite3_stmt *query_deliveries(struct db *db, int state, const struct listing_cursor *cursor)
{
    const struct db_value *values =
        DB_VALUES(DB_INT(db_now_us(db)), DB_INT(cursor->row), DB_INT(cursor->last_row),
                  DB_INT(state), DB_INT(cursor->forget_us));
    switch (state) {
    case LISTING_ANY_STATE:
        return db_query(db, DELIVERIES_WHERE "d.seq > ?2 AND d.seq <= ?3 ORDER BY d.seq", values);
    case DELIVERY_PENDING:
        return db_query(db,
                        DELIVERIES_WHERE "d.state = 0 AND d.forget_us IS NULL "
                                         "AND d.seq > ?2 AND d.seq <= ?3 ORDER BY d.seq",
                        values);
    default:
        return db_query(db,
                        DELIVERIES_WHERE "d.state = ?4 AND (d.forget_us, d.seq) > (?5, ?2) "
                                         "AND +d.seq <= ?3 ORDER BY d.forget_us, d.seq",
                        values);
    }
}

void listing_deliveries(struct db *db, int state, struct listing_cursor *cursor,
                        delivery_visitor *visit, void *context)
{
    find_last_row(db, cursor, "SELECT max(seq) FROM deliveries");
    sqlite3_stmt *rows = query_deliveries(db, state, cursor);
    int count = 0;
    for (; count < LISTING_PAGE_SIZE && db_next(db, rows); count++) {
        struct listed_delivery delivery = read_delivery(db, rows);
        cursor->row = delivery.seq;
        cursor->forget_us = db_int(rows, COLUMN_FORGET);
        visit(context, db, &delivery);
    }
    cursor->more = count == LISTING_PAGE_SIZE;
}

bool listing_find(struct db *db, int64_t seq, int64_t nonce, delivery_visitor *visit, void *context)
{
    sqlite3_stmt *row =
        db_row(db,
               "SELECT " DELIVERY_COLUMNS ", r.fields, r.size FROM " DELIVERY_TABLES
               " LEFT JOIN requests r ON r.seq = d.seq" WHERE_KEPT "d.seq = ?2 AND d.nonce = ?3",
               DB_VALUES(DB_INT(db_now_us(db)), DB_INT(seq), DB_INT(nonce)));
    if (!row) {
        return false;
    }
    struct listed_delivery delivery = read_delivery(db, row);
    delivery.fields = db_bytes(db, row, COLUMN_FIELDS);
    delivery.body_size = db_int(row, COLUMN_BODY_SIZE);
    visit(context, db, &delivery);
    return true;
}

void listing_endpoints(struct db *db, struct listing_cursor *cursor, endpoint_visitor *visit,
                       void *context)
{
    find_last_row(db, cursor, "SELECT max(id) FROM endpoints");
    /* The index of ages lacks ordered deliveries that have not failed: the first due stands in. */
    sqlite3_stmt *rows = db_query(
        db,
        "SELECT e.id, e.url, e.upstream, e.state, e.pending, "
        "coalesce((SELECT min(queued_us) FROM deliveries INDEXED BY deliveries_by_age "
        "  WHERE endpoint = e.id AND (lane IS NULL OR failures > 0)), first.queued_us), "
        "nullif(e.failed_us, 0), iif(e.state < 2, max(e.not_before_us, first.due_us), NULL) "
        "FROM endpoints e LEFT JOIN deliveries first ON first.seq = (SELECT seq FROM deliveries "
        "  WHERE endpoint = e.id AND due_us IS NOT NULL ORDER BY due_us LIMIT 1) "
        "WHERE e.id > ? AND e.id <= ? ORDER BY e.id",
        DB_VALUES(DB_INT(cursor->row), DB_INT(cursor->last_row)));
    int count = 0;
    for (; count < LISTING_PAGE_SIZE && db_next(db, rows); count++) {
        struct listed_endpoint endpoint = {
            .url = db_bytes(db, rows, 1),
            .upstream = db_bytes(db, rows, 2),
            .state = state_at(db, rows, 3, ENDPOINT_UNROUTED),
            .pending = db_int(rows, 4),
            .oldest_us = time_at(db, rows, 5),
            .last_failure_us = time_at(db, rows, 6),
            .next_try_us = due_at(db, rows, 7),
        };
        cursor->row = db_int(rows, 0);
        visit(context, db, &endpoint);
    }
    cursor->more = count == LISTING_PAGE_SIZE;
}
