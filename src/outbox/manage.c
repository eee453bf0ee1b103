/* Retries, drops and enables by hand. */
#include "outbox/manage.h"

#include "outbox/endpoint.h"
#include "outbox/outbox.h"
#include "outbox/queue.h"
#include "store/room.h"

#include <stdlib.h>

static int64_t rejoin(struct db *db, int64_t seq)
{
    sqlite3_stmt *row =
        db_row(db, "SELECT url, upstream FROM deliveries WHERE seq = ?", &DB_INT(seq));
    if (!row) {
        return 0;
    }
    struct str url = endpoint_of_url(db_bytes(db, row, 0));
    int64_t endpoint = queue_join(db, url, db_bytes(db, row, 1), db_now_us(db));
    sqlite3_reset(row);
    return endpoint;
}

bool manage_retry(struct outbox *outbox, struct db *db, struct delivery_id id)
{
    struct queue_delivery delivery;
    if (!queue_find_delivery(db, id, &delivery)) {
        return false;
    }
    struct db_value now = DB_INT(db_now_us(db));
    struct db_value due = delivery.has_turn ? now : DB_NULL;
    if (delivery.state != DELIVERY_PENDING) {
        due = queue_first_due(db, (struct str){delivery.lane, delivery.lane_size});
        delivery.endpoint = rejoin(db, id.seq);
    }
    db_run(db,
           "UPDATE deliveries SET state = 0, endpoint = ?, queued_us = ?, due_us = ?, "
           "not_before_us = 0, forget_us = NULL, failures = 0 WHERE seq = ?",
           DB_VALUES(DB_INT(delivery.endpoint), now, due, DB_INT(id.seq)));
    /* At an endpoint that is down, it goes before the backlog and is the next probe. */
    db_run(db,
           "UPDATE deliveries SET due_us = (SELECT min(due_us) - 1 FROM deliveries "
           "WHERE endpoint = ? AND due_us IS NOT NULL) WHERE seq = ? AND due_us IS NOT NULL",
           DB_VALUES(DB_INT(delivery.endpoint), DB_INT(id.seq)));
    db_run(db, "UPDATE endpoints SET not_before_us = 0, probes = 0 WHERE id = ?",
           &DB_INT(delivery.endpoint));
    queue_visit_by(db, delivery.endpoint, db_now_us(db));
    outbox_wake(outbox);
    return true;
}

bool manage_drop(struct outbox *outbox, struct db *db, struct delivery_id id)
{
    struct queue_delivery delivery;
    if (!queue_find_delivery(db, id, &delivery)) {
        return false;
    }
    if (delivery.state == DELIVERY_PENDING) {
        queue_finish(db, &delivery, DELIVERY_FAILED, 0);
        queue_visit_by(db, delivery.endpoint, db_now_us(db));
    }
    room_delete_delivery(db, id.seq);
    outbox_on_drop(outbox);
    return true;
}

/* Two upstreams may share a URL, and then each has a row for it. */
static bool enable_rows(struct db *db, struct str url)
{
    struct queue_endpoint endpoint = {0};
    for (;;) {
        int64_t id = db_number(db,
                               "SELECT id FROM endpoints WHERE url = ? AND id > ? "
                               "ORDER BY id LIMIT 1",
                               DB_VALUES(DB_TEXT(url), DB_INT(endpoint.id)));
        if (!queue_read_endpoint(db, id, &endpoint)) {
            return endpoint.id != 0;
        }
        if (endpoint.pace.state == ENDPOINT_DISABLED || endpoint.pace.state == ENDPOINT_DOWN) {
            pace_enable(&endpoint.pace, db_now_us(db));
            queue_write_endpoint(db, &endpoint, db_now_us(db), false);
            queue_hasten(db, id, 0, db_now_us(db));
        }
    }
}

static bool enable_respelled(struct db *db, struct str typed)
{
    struct url url;
    char origin[ORIGIN_TEXT_SIZE];
    if (url_parse(&url, typed)) {
        return false;
    }
    char *text = malloc(sizeof origin + url.path.len + 1);
    if (!text) {
        db_fail(db, SQLITE_NOMEM);
        return false;
    }
    char *end = str_put(text, endpoint_spell_origin(&url.origin, origin));
    end = str_put(end, url.path.len > 0 ? url.path : STR("/"));
    bool found = enable_rows(db, (struct str){text, (size_t)(end - text)});
    free(text);
    return found;
}

bool manage_enable(struct outbox *outbox, struct db *db, struct str url)
{
    url = endpoint_of_url(url);
    outbox_wake(outbox);
    return enable_rows(db, url) || enable_respelled(db, url);
}
