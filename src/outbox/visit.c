/*
 * Endpoints are visited in the order in which they came due, and each then goes to the back, so a
 * long backlog gets no more turns than a short one.
 *
 * Room for tries is shared so that endpoints which hang cannot take it all: an endpoint's further
 * tries may fill half of it, and probes three quarters. The rest is for the first try of an
 * endpoint that is up.
 */
#include "outbox/visit.h"

#include "outbox/queue.h"

#include <stdlib.h>
#include <sys/param.h>

/* Submissions wait for a round, so each does only so much. */
enum {
    MAX_VISITS = 128,
    MAX_PICKED_BYTES = 4 * 1024 * 1024,
};

#define CROWDED_WAIT_US SECOND_US

struct visit {
    struct round *round;
    struct db *db;
    struct queue_endpoint endpoint;
    int64_t now_us;
    int64_t due_us;                  /* of the next visit */
    struct outbox_settings settings; /* of the delivery last seen, less the secrets */
    int running;
    int64_t began_us; /* of the latest try that is running */
    int64_t seqs[WIDTH_MOST];
};

static void come_back_by(struct visit *visit, int64_t when_us)
{
    visit->due_us = time_min(visit->due_us, when_us);
}

static void add_running(struct visit *visit, const struct delivery_try *try)
{
    visit->seqs[visit->running++] = try->stored.id.seq;
    visit->began_us = time_max(visit->began_us, try->began_us);
    visit->settings = try->settings;
}

static void find_running(struct visit *visit)
{
    LIST_EACH (node, &visit->round->tries) {
        const struct delivery_try *try = try_at(node);
        if (try->endpoint == visit->endpoint.id && !try->settling && !try->dropped &&
            visit->running < WIDTH_MOST) {
            add_running(visit, try);
        }
    }
}

static bool is_running(const struct visit *visit, int64_t seq)
{
    for (int i = 0; i < visit->running; i++) {
        if (visit->seqs[i] == seq) {
            return true;
        }
    }
    return false;
}

/* Moves to the next row whose first column is a delivery that is not being tried. */
static bool next_idle(const struct visit *visit, sqlite3_stmt *rows)
{
    while (db_next(visit->db, rows)) {
        if (!is_running(visit, db_int(rows, 0))) {
            return true;
        }
    }
    return false;
}

/* The caller finishes `stored` in any case. */
static bool open_stored(struct visit *visit, struct stored *stored, int64_t seq, bool to_send)
{
    struct round *round = visit->round;
    if (db_failed(visit->db)) {
        return false;
    }
    enum routing routing = stored_open(stored, visit->db, &round->routes, seq);
    bool found = routing == ROUTING_FOUND && (!to_send || stored_prepare(stored, visit->db));
    round->reading = db_failed(visit->db) ? seq : 0;
    if (found) {
        visit->settings = *stored_settings(stored);
        visit->settings.secrets = (struct name_list){0};
    } else if (routing == ROUTING_GONE) {
        visit->endpoint.pace.state = ENDPOINT_UNROUTED;
        come_back_by(visit, visit->now_us);
    } else {
        come_back_by(visit, visit->now_us + CROWDED_WAIT_US);
    }
    return found;
}

/* ---- Giving up ---- */

static bool find_oldest(struct visit *visit, struct queue_delivery *oldest)
{
    sqlite3_stmt *rows = db_query(visit->db,
                                  "SELECT seq FROM deliveries INDEXED BY deliveries_by_age "
                                  "WHERE endpoint = ? AND (lane IS NULL OR failures > 0) "
                                  "ORDER BY queued_us",
                                  &DB_INT(visit->endpoint.id));
    int64_t seq = next_idle(visit, rows) ? db_int(rows, 0) : 0;
    sqlite3_reset(rows);
    struct stored stored = {0};
    bool found = seq != 0 && queue_read_delivery(visit->db, seq, oldest) &&
                 open_stored(visit, &stored, seq, false);
    stored_fini(&stored);
    return found;
}

static void expire(struct visit *visit)
{
    struct round *round = visit->round;
    for (struct queue_delivery oldest; find_oldest(visit, &oldest); round->expired++) {
        int64_t at_us = progress_expiry_us(&oldest.progress, &visit->endpoint.pace,
                                           &visit->settings, &round->moment);
        if (at_us > visit->now_us || round->expired == MAX_EXPIRED) {
            come_back_by(visit, time_max(at_us, visit->now_us));
            return;
        }
        db_run(visit->db,
               "UPDATE deliveries SET last_error = 'its endpoint was down until give_up_after' "
               "WHERE seq = ? AND tries = 0",
               &DB_INT(oldest.id.seq));
        queue_finish(visit->db, &oldest, DELIVERY_FAILED, visit->settings.keep_us);
        round_note_failed(round, oldest.id, CAUSE_EXPIRED);
        visit->endpoint.pending--;
    }
}

/* ---- Picking ---- */

static bool has_room(const struct round *round, enum endpoint_state state, int running)
{
    int quarters = state == ENDPOINT_UP ? 4 : 3;
    return round->running < round->room * (running > 0 ? 2 : quarters) / 4;
}

static bool may_start(struct visit *visit)
{
    const struct pace *pace = &visit->endpoint.pace;
    int64_t at_us = pace_next_us(pace, &visit->settings, visit->running, visit->began_us);
    if (at_us > visit->now_us) {
        come_back_by(visit, at_us);
    } else if (visit->round->picked_bytes >= MAX_PICKED_BYTES) {
        come_back_by(visit, visit->now_us);
    } else if (!has_room(visit->round, pace->state, visit->running)) {
        come_back_by(visit, visit->now_us + CROWDED_WAIT_US);
    } else {
        return true;
    }
    return false;
}

static bool pick(struct visit *visit, int64_t seq)
{
    struct round *round = visit->round;
    struct delivery_try *try = calloc(1, sizeof *try);
    if (!try) {
        db_fail(visit->db, SQLITE_NOMEM);
        return false;
    }
    list_append(&round->picked, &try->link);
    if (!open_stored(visit, &try->stored, seq, true)) {
        try_free(try);
        return false;
    }
    try->settings = visit->settings;
    try->endpoint = visit->endpoint.id;
    try->began_us = visit->now_us;
    try->probe = visit->endpoint.pace.state == ENDPOINT_DOWN;
    add_running(visit, try);
    round->running++;
    /* Only a signature has the round read more than the first piece. */
    round->picked_bytes +=
        MIN(try->stored.head->body_length, try->stored.signatures ? INT64_MAX : PIECE_SIZE);
    return true;
}

static int64_t newest_untried(const struct visit *visit)
{
    sqlite3_stmt *row = db_row(visit->db,
                               "SELECT seq, failures FROM deliveries INDEXED BY deliveries_by_age "
                               "WHERE endpoint = ? AND (lane IS NULL OR failures > 0) "
                               "ORDER BY queued_us DESC, seq DESC LIMIT 1",
                               &DB_INT(visit->endpoint.id));
    int64_t seq = row && db_int(row, 1) == 0 ? db_int(row, 0) : 0;
    sqlite3_reset(row);
    return is_running(visit, seq) ? 0 : seq;
}

static void pick_due(struct visit *visit)
{
    int64_t newest = pace_wants_newest(&visit->endpoint.pace) ? newest_untried(visit) : 0;
    if (newest != 0 && !(may_start(visit) && pick(visit, newest))) {
        return;
    }
    sqlite3_stmt *rows = db_query(visit->db,
                                  "SELECT seq, due_us FROM deliveries INDEXED BY deliveries_by_due "
                                  "WHERE endpoint = ? AND due_us IS NOT NULL ORDER BY due_us",
                                  &DB_INT(visit->endpoint.id));
    while (next_idle(visit, rows)) {
        if (db_int(rows, 1) > visit->now_us) {
            come_back_by(visit, db_int(rows, 1));
            break;
        }
        if (!may_start(visit) || !pick(visit, db_int(rows, 0))) {
            break;
        }
    }
    sqlite3_reset(rows);
}

/* ---- Endpoints ---- */

static void visit_one(struct round *round, struct db *db, int64_t id)
{
    struct visit visit = {round, db, .now_us = db_now_us(db), .due_us = NEVER_US};
    struct queue_endpoint *endpoint = &visit.endpoint;
    if (!queue_read_endpoint(db, id, endpoint)) {
        return;
    }
    if (endpoint->pending == 0) {
        db_run(db, "DELETE FROM endpoints WHERE id = ?", &DB_INT(id));
        return;
    }
    find_running(&visit);
    expire(&visit);
    if (endpoint->pace.state != ENDPOINT_UNROUTED) {
        pick_due(&visit);
    }
    if (endpoint->pending == 0) {
        come_back_by(&visit, visit.now_us + pace_memory_us(&endpoint->pace, &visit.settings));
    }
    queue_write_endpoint(db, endpoint, visit.due_us, visit.running > 0);
}

/* A wait that began under a higher `max` would otherwise outlast the reload that lowered it. */
static void shorten_waits(struct visit *visit)
{
    struct queue_endpoint *endpoint = &visit->endpoint;
    int64_t seq = db_number(visit->db,
                            "SELECT seq FROM deliveries INDEXED BY deliveries_by_due "
                            "WHERE endpoint = ? AND due_us IS NOT NULL LIMIT 1",
                            &DB_INT(endpoint->id));
    struct stored stored = {0};
    if (seq != 0 && open_stored(visit, &stored, seq, false)) {
        int64_t by_us = visit->now_us + visit->settings.max_us;
        endpoint->pace.not_before_us = time_min(endpoint->pace.not_before_us, by_us);
        queue_hasten(visit->db, endpoint->id, 0, by_us);
    }
    stored_fini(&stored);
}

void visit_after_reload(struct round *round, struct db *db, int64_t id)
{
    struct visit visit = {round, db, .now_us = db_now_us(db)};
    struct queue_endpoint *endpoint = &visit.endpoint;
    if (!queue_read_endpoint(db, id, endpoint) || endpoint->pace.state == ENDPOINT_DISABLED) {
        return;
    }
    if (endpoint->pace.state == ENDPOINT_UNROUTED) {
        pace_enable(&endpoint->pace, visit.now_us);
    } else if (endpoint->pending == 0) {
        return;
    }
    shorten_waits(&visit);
    queue_write_endpoint(db, endpoint, visit.now_us, false);
}

static sqlite3_stmt *by_due(struct db *db, enum endpoint_state state)
{
    return db_query(db, "SELECT id, due_us FROM endpoints WHERE state = ? ORDER BY due_us",
                    &DB_INT(state));
}

int64_t visit_endpoints(struct round *round, struct db *db, enum endpoint_state state)
{
    int64_t ids[MAX_VISITS];
    int count = 0;
    sqlite3_stmt *rows = by_due(db, state);
    while (count < MAX_VISITS && db_next(db, rows) && db_int(rows, 1) <= db_now_us(db)) {
        ids[count++] = db_int(rows, 0);
    }
    sqlite3_reset(rows);
    for (int i = 0; i < count && has_room(round, state, 0); i++) {
        visit_one(round, db, ids[i]);
    }
    rows = by_due(db, state);
    int64_t next_us = has_room(round, state, 0) && db_next(db, rows) ? db_int(rows, 1) : NEVER_US;
    sqlite3_reset(rows);
    return next_us;
}
