/* Records outcomes, makes up for a crash or a reload, and has the endpoints visited. */
#include "outbox/round.h"

#include "outbox/queue.h"
#include "outbox/visit.h"

/* Long enough for the file to be repaired, though nothing is forgotten while it is damaged. */
#define KEEP_UNREADABLE_US (30 * 24 * 3600 * SECOND_US)

enum {
    MAX_REVIEWED = 128
};

/* ---- Outcomes ---- */

static void write_try(struct db *db, const struct delivery_try *try,
                      const struct progress *progress)
{
    int status = try->outcome.status;
    db_run(db,
           "UPDATE deliveries SET tries = tries + 1, tried_us = ?, last_status = ?, last_error = ? "
           "WHERE seq = ?",
           DB_VALUES(DB_INT(db_now_us(db)), status ? DB_INT(status) : DB_NULL,
                     try->cause ? DB_TEXT(str_from(try->cause)) : DB_NULL,
                     DB_INT(try->stored.id.seq)));
    if (progress) {
        db_run(db,
               "UPDATE deliveries SET failures = ?, due_us = ?, not_before_us = ? WHERE seq = ?",
               DB_VALUES(DB_INT(progress->failures), DB_INT(progress->due_us),
                         DB_INT(progress->not_before_us), DB_INT(try->stored.id.seq)));
    }
}

static void settle_delivery(struct round *round, struct db *db, const struct delivery_try *try,
                            struct queue_delivery *delivery, struct queue_endpoint *endpoint)
{
    enum delivery_state state = progress_on_try(&delivery->progress, &endpoint->pace,
                                                &try->settings, &try->outcome, &round->moment);
    write_try(db, try, state == DELIVERY_PENDING ? &delivery->progress : NULL);
    if (state != DELIVERY_PENDING) {
        queue_finish(db, delivery, state, try->settings.keep_us);
        endpoint->pending--;
    }
    round->delivered += state == DELIVERY_DELIVERED;
    if (state == DELIVERY_FAILED) {
        round_note_failed(round, delivery->id,
                          try->outcome.verdict == TRY_REJECTED ? CAUSE_REJECTED : CAUSE_EXPIRED);
    }
}

static bool find_pending(struct db *db, struct delivery_id id, struct queue_delivery *delivery)
{
    return queue_find_delivery(db, id, delivery) && delivery->state == DELIVERY_PENDING;
}

/* A round writes an endpoint once for each run of its tries, and so holds one open meanwhile. */
struct settling {
    struct queue_endpoint endpoint; /* its id is 0 for none */
    int64_t memory_us;
};

static void close_endpoint(struct db *db, struct settling *settling)
{
    struct queue_endpoint *endpoint = &settling->endpoint;
    bool idle = endpoint->pending == 0;
    if (endpoint->id != 0) {
        /* It may have other tries under way, which its next visit will tell. */
        queue_write_endpoint(db, endpoint, db_now_us(db) + (idle ? settling->memory_us : 0), false);
    }
    endpoint->id = 0;
}

static void settle(struct round *round, struct db *db, struct delivery_try *try,
                   struct settling *settling)
{
    struct queue_endpoint *endpoint = &settling->endpoint;
    struct queue_delivery delivery;
    try->disabled = false;
    if (!find_pending(db, try->stored.id, &delivery)) {
        return;
    }
    if (endpoint->id != delivery.endpoint) {
        close_endpoint(db, settling);
        if (!queue_read_endpoint(db, delivery.endpoint, endpoint)) {
            db_fail(db, SQLITE_CORRUPT);
            return;
        }
    }
    struct pace before = endpoint->pace;
    if (try->outcome.verdict == TRY_PUT_OFF) {
        pace_stagger(&endpoint->pace, &try->settings, &round->staggered_us, db_now_us(db));
    }
    pace_on_try(&endpoint->pace, &try->settings, &try->outcome, try->probe,
                delivery.progress.failures, &round->moment);
    if (try->outcome.verdict != TRY_PUT_OFF) {
        settle_delivery(round, db, try, &delivery, endpoint);
    }
    if (before.state == ENDPOINT_DOWN && endpoint->pace.state == ENDPOINT_UP) {
        queue_hasten(db, endpoint->id, before.failing_since_us, db_now_us(db));
    }
    try->disabled = before.state != ENDPOINT_DISABLED && endpoint->pace.state == ENDPOINT_DISABLED;
    settling->memory_us = pace_memory_us(&endpoint->pace, &try->settings);
}

static void settle_all(struct round *round, struct db *db, bool dropping)
{
    struct settling settling = {0};
    LIST_EACH (node, &round->tries) {
        struct delivery_try *try = try_at(node);
        struct queue_delivery delivery;
        if (try->settling) {
            settle(round, db, try, &settling);
            continue;
        }
        if (dropping) {
            try->dropped = !find_pending(db, try->stored.id, &delivery);
        }
        round->running++;
    }
    close_endpoint(db, &settling);
}

/* ---- After a crash, a reload or damage ---- */

static void resume_cut_tries(struct db *db)
{
    db_run(db, "UPDATE endpoints SET busy = 0, due_us = min(due_us, ?) WHERE busy",
           &DB_INT(db_now_us(db)));
}

/* Brings some endpoints under a new config. Returns the id to go on from, or 0 at the end. */
static int64_t review(struct round *round, struct db *db, int64_t from)
{
    for (int i = 0; i < MAX_REVIEWED && from != 0; i++) {
        int64_t id = db_number(db, "SELECT id FROM endpoints WHERE id >= ? ORDER BY id LIMIT 1",
                               &DB_INT(from));
        visit_after_reload(round, db, id);
        from = id == 0 ? 0 : id + 1;
    }
    return from;
}

/* A request that cannot be read would otherwise fail every round, and so hold up all the rest. */
static void set_aside(struct round *round, struct db *db, int64_t seq)
{
    struct queue_delivery delivery;
    if (queue_read_delivery(db, seq, &delivery) && delivery.state == DELIVERY_PENDING) {
        db_run(db, "UPDATE deliveries SET last_error = '" CAUSE_UNREADABLE "' WHERE seq = ?",
               &DB_INT(seq));
        queue_finish(db, &delivery, DELIVERY_FAILED, KEEP_UNREADABLE_US);
        round_note_failed(round, delivery.id, CAUSE_UNREADABLE);
    }
}

/* ---- The whole ---- */

static void read_totals(struct round *round, struct db *db)
{
    sqlite3_stmt *row = db_row(db,
                               "SELECT pending, disabled, (SELECT accepted_us FROM deliveries "
                               "WHERE state = 0 AND forget_us IS NULL ORDER BY seq LIMIT 1) "
                               "FROM totals",
                               NULL);
    if (row) {
        round->pending = db_int(row, 0);
        round->disabled = db_int(row, 1);
        round->oldest_us = db_is_null(row, 2) ? 0 : db_wall_us(db, db_int(row, 2));
    }
}

static int64_t pick_all(struct round *round, struct db *db)
{
    round->review_next = review(round, db, round->review_from);
    int64_t up_us = visit_endpoints(round, db, ENDPOINT_UP);
    int64_t down_us = visit_endpoints(round, db, ENDPOINT_DOWN);
    return round->review_next != 0 ? db_now_us(db) : time_min(up_us, down_us);
}

void round_run(struct store_job *job, struct db *db)
{
    struct round *round = CONTAINER_OF(job, struct round, job);
    round_discard(round);
    round->moment = (struct moment){db_now_us(db), db_opened_us(db), &round->rng};
    round->delivered = round->failed_count = round->running = round->expired = 0;
    round->picked_bytes = round->reading = 0;
    round->drops_seen = round->drops;
    round->review_next = round->review_from;
    if (round->first) {
        resume_cut_tries(db);
    }
    if (round->unreadable != 0 && db_is_damaged(db)) {
        set_aside(round, db, round->unreadable);
    }
    settle_all(round, db, round->drops_seen != round->drops_done);
    /* With one to set aside it does no more, since the next might be as bad, and undo that. */
    int64_t next_us = round->unreadable != 0 ? db_now_us(db) : pick_all(round, db);
    round->next_us = next_us == NEVER_US ? NEVER_US : next_us - db_offset_us(db);
    read_totals(round, db);
}

void round_discard(struct round *round)
{
    LIST_EACH (node, &round->picked) {
        try_free(try_at(node));
    }
}
