/* Decides whether something new fits, and deletes what need not be kept. */
#include "store/room.h"

#include "base/time.h"
#include "store/file.h"
#include "store/schema.h"

#include <sys/param.h>

enum {
    ROW_OVERHEAD = 2048,     /* its rows and index entries take less than this, on average */
    ROOM_AHEAD = 256 * 1024, /* one measurement serves for this much, where there is plenty */
    SWEPT_AT_ONCE = 256,
};

bool room_delete_delivery(struct db *db, int64_t seq)
{
    db_run(db, "DELETE FROM pieces WHERE seq = ?", &DB_INT(seq));
    db_run(db, "DELETE FROM requests WHERE seq = ?", &DB_INT(seq));
    return db_run(db, "DELETE FROM deliveries WHERE seq = ?", &DB_INT(seq)) > 0;
}

/* Deletes the finished delivery that is next to be forgotten, if that is by `until_us`. */
static bool forget_one(struct db *db, enum delivery_state state, int64_t until_us)
{
    int64_t seq = db_number(db,
                            "SELECT seq FROM deliveries WHERE state = ? AND forget_us <= ? "
                            "ORDER BY forget_us LIMIT 1",
                            DB_VALUES(DB_INT(state), DB_INT(until_us)));
    return seq != 0 && room_delete_delivery(db, seq);
}

static bool forget_key(struct db *db)
{
    return db_run(db,
                  "DELETE FROM keys WHERE rowid = "
                  "(SELECT rowid FROM keys WHERE expires_us <= ? LIMIT 1)",
                  DB_VALUES(DB_INT(db->now_us))) > 0;
}

static bool forget_expired(struct db *db)
{
    return forget_one(db, DELIVERY_DELIVERED, db->now_us) ||
           forget_one(db, DELIVERY_FAILED, db->now_us) || forget_key(db);
}

/* A delivery that failed may yet be wanted, so it goes last. */
static bool evict(struct db *db)
{
    return forget_expired(db) || forget_one(db, DELIVERY_DELIVERED, INT64_MAX) ||
           forget_one(db, DELIVERY_FAILED, INT64_MAX);
}

/* NULL when there is room, and otherwise why not. */
static const char *measure(struct db *db, int64_t bytes)
{
    int64_t used = file_used(db);
    if (used + bytes > file_capacity(db)) {
        return TROUBLE_MAX_SIZE;
    }
    int64_t ahead = MIN(bytes + ROOM_AHEAD, file_capacity(db) - used);
    if (file_reserve(db, used + ahead)) {
        db->room = ahead;
    } else if (file_reserve(db, used + bytes)) {
        db->room = bytes;
    } else {
        return TROUBLE_DISK_FULL;
    }
    return NULL;
}

/* Evictions that turn out to be in vain are undone. */
static const char *evict_for(struct db *db, int64_t bytes, const char *refusal)
{
    db_reset(db);
    db_run(db, "SAVEPOINT eviction", NULL);
    while (refusal && evict(db)) {
        refusal = measure(db, bytes);
    }
    db_reset(db);
    if (refusal) {
        db_run(db, "ROLLBACK TO eviction", NULL);
    }
    db_run(db, "RELEASE eviction", NULL);
    return refusal;
}

static const char *find_room(struct db *db, int64_t bytes)
{
    if (db->damage) {
        return db->damage;
    }
    if (bytes > file_capacity(db)) {
        return "the request is larger than the store can hold";
    }
    const char *refusal = bytes <= db->room ? NULL : measure(db, bytes);
    return refusal ? evict_for(db, bytes, refusal) : NULL;
}

bool room_make(struct db *db, size_t bytes)
{
    int64_t needed = (int64_t)(bytes + bytes / 64) + ROW_OVERHEAD;
    const char *refusal = find_room(db, needed);
    if (refusal) {
        db->refusal = refusal;
        db->refusals++;
        return false;
    }
    /* A row can leave up to half of its last page unused. */
    db->room -= needed + MIN(needed, db->page_size);
    return !db_failed(db);
}

bool room_is_left(struct db *db, size_t bytes)
{
    return !db->damage &&
           (!measure(db, (int64_t)bytes) ||
            db_number(db, "SELECT 1 FROM deliveries WHERE state > 0 LIMIT 1", NULL) > 0);
}

bool room_sweep(struct db *db)
{
    int count = 0;
    while (count < SWEPT_AT_ONCE && forget_expired(db)) {
        count++;
    }
    return count == SWEPT_AT_ONCE;
}
