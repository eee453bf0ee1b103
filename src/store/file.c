/*
 * Opens the file, checks that it is ours, and frames its transactions.
 *
 * The file's space is taken from the disk before anything new is stored. So on a full disk it is
 * new requests that are refused, while the log can still be emptied into the file and used again.
 */
#include "store/file.h"

#include "io/loop.h"
#include "store/schema.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    GROWTH_BYTES = 128 * 1024,
    MARGIN_BYTES = 32 * 1024, /* for what the tries of stored deliveries add to them */
    MAX_WAL_BYTES = 4 * 1024 * 1024,
    BUSY_TIMEOUT_MS = 1000,
};

/* flock is not the kind of lock that SQLite takes, so other programs can still read the file. */
int file_lock(const char *path, struct error *error)
{
    struct stat facts;
    int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOCTTY, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        error_set(error, "cannot open the store %s: %s", path, strerror(errno));
        return -1;
    }
    if (fstat(fd, &facts) != 0 || !S_ISREG(facts.st_mode)) {
        error_set(error, "cannot open the store %s: it is not a regular file", path);
    } else if (flock(fd, LOCK_EX | LOCK_NB) == 0) {
        return fd;
    } else if (errno == EWOULDBLOCK) {
        error_set(error, "the store %s is in use by another retryd; each needs its own", path);
    } else {
        error_set(error, "cannot lock the store %s: %s", path, strerror(errno));
    }
    close(fd);
    return -1;
}

static void execute(struct db *db, const char *sql)
{
    if (!db_failed(db)) {
        db_check(db, sqlite3_exec(db->sqlite, sql, NULL, NULL, NULL));
    }
}

static int on_commit(void *context, sqlite3 *sqlite, const char *name, int pages)
{
    (void)sqlite, (void)name;
    ((struct db *)context)->wal_pages = pages;
    return SQLITE_OK;
}

/* It holds credentials, and a copy that was restored may have come with any mode. */
static void make_private(const struct db *db)
{
    static const char *const suffixes[] = {"", "-wal", "-shm"};
    for (size_t i = 0; i < COUNT_OF(suffixes); i++) {
        char path[PATH_MAX + sizeof "-wal"];
        snprintf(path, sizeof path, "%s%s", sqlite3_db_filename(db->sqlite, "main"), suffixes[i]);
        chmod(path, S_IRUSR | S_IWUSR);
    }
}

static void configure(struct db *db)
{
    make_private(db);
    execute(db, "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "PRAGMA journal_size_limit = 8388608; PRAGMA cache_size = -4096;"
                "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = FAST");
    sqlite3_wal_hook(db->sqlite, on_commit, db);
    sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_CHUNK_SIZE, &(int){GROWTH_BYTES});
    db->page_size = db_number(db, "PRAGMA page_size", NULL);
}

static void create_tables(struct db *db)
{
    char marks[128];
    snprintf(marks, sizeof marks, "PRAGMA application_id = %d; PRAGMA user_version = %d",
             SCHEMA_APPLICATION_ID, SCHEMA_VERSION);
    execute(db, marks);
    execute(db, schema_sql);
}

/* The wall clock says only how long retryd was stopped, and that is never less than nothing. */
static void start_clock(struct db *db)
{
    sqlite3_stmt *row = db_row(db, "SELECT clock_us, wall_us FROM totals", NULL);
    if (!row) {
        db_fail(db, SQLITE_CORRUPT);
        return;
    }
    db->now_us = db->opened_us = db_int(row, 0) + time_max(loop_wall_us() - db_int(row, 1), 0);
    db->offset_us = db->opened_us - clock_read_us(CLOCK_MONOTONIC);
}

/* Its write also syncs whatever a process that was killed had written and not synced. */
static void take_over(struct db *db, bool empty)
{
    configure(db);
    if (db_failed(db)) {
        return;
    }
    file_begin(db);
    if (empty) {
        create_tables(db);
    }
    start_clock(db);
    if (file_end(db, true)) {
        file_checkpoint(db, true);
    }
}

static bool check_format(struct db *db, const char *path, bool *empty, struct error *error)
{
    int64_t application = db_number(db, "PRAGMA application_id", NULL);
    int64_t version = db_number(db, "PRAGMA user_version", NULL);
    if (application == SCHEMA_APPLICATION_ID && version > SCHEMA_VERSION) {
        return error_set(error,
                         "the store %s has format version %" PRId64 ", which is newer than this "
                         "retryd's %d; use the release that wrote it",
                         path, version, SCHEMA_VERSION);
    }
    *empty = db_number(db, "SELECT count(*) FROM sqlite_schema", NULL) == 0 && application == 0 &&
             version == 0;
    return db_failed(db) || *empty || (application == SCHEMA_APPLICATION_ID && version > 0) ||
           error_set(error, "%s is not a store of retryd's, but another program's database", path);
}

enum file_status file_open(struct db *db, const char *path, struct error *error)
{
    bool empty = false;
    db->error = db->error_number = 0;
    int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
    if (db_check(db, sqlite3_open_v2(path, &db->sqlite, flags, NULL))) {
        sqlite3_busy_timeout(db->sqlite, BUSY_TIMEOUT_MS);
        /* A file that is refused or damaged is left as it was found. */
        sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
    }
    if (!check_format(db, path, &empty, error)) {
        db_close(db);
        return FILE_REFUSED;
    }
    if (!db_failed(db)) {
        take_over(db, empty);
    }
    if (!db_failed(db)) {
        return FILE_OPEN;
    }
    db_close(db);
    error_set(error, "cannot open the store %s: %s", path, db_trouble(db));
    bool may_pass = db->error == SQLITE_IOERR || db->error == SQLITE_BUSY;
    return may_pass || db_error_is_damage(db) || db_error_is_full_disk(db) ? FILE_UNUSABLE
                                                                           : FILE_REFUSED;
}

void file_close(struct db *db)
{
    if (db->sqlite) {
        sqlite3_db_config(db->sqlite, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, db->damage != NULL, NULL);
    }
    db_close(db);
}

bool file_has_moved(struct db *db)
{
    int moved = 0;
    sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_HAS_MOVED, &moved);
    return moved != 0;
}

void file_begin(struct db *db)
{
    db->error = db->error_number = 0;
    db->room = db->refusals = 0;
    db->refusal = NULL;
    db->changes = sqlite3_total_changes64(db->sqlite);
    db_run(db, "BEGIN IMMEDIATE", NULL);
    db->now_us = clock_read_us(CLOCK_MONOTONIC) + db->offset_us;
}

bool file_end(struct db *db, bool touch)
{
    db_reset(db);
    if (touch || sqlite3_total_changes64(db->sqlite) != db->changes) {
        db_run(db, "UPDATE totals SET clock_us = ?, wall_us = ?",
               DB_VALUES(DB_INT(clock_read_us(CLOCK_MONOTONIC) + db->offset_us),
                         DB_INT(loop_wall_us())));
    }
    db_run(db, "COMMIT", NULL);
    if (!sqlite3_get_autocommit(db->sqlite)) {
        sqlite3_exec(db->sqlite, "ROLLBACK", NULL, NULL, NULL);
    }
    return !db_failed(db);
}

int64_t file_used(struct db *db)
{
    return (db_number(db, "PRAGMA page_count", NULL) -
            db_number(db, "PRAGMA freelist_count", NULL)) *
           db->page_size;
}

bool file_reserve(struct db *db, int64_t used)
{
    sqlite3_int64 size = used + MARGIN_BYTES;
    return sqlite3_file_control(db->sqlite, "main", SQLITE_FCNTL_SIZE_HINT, &size) == SQLITE_OK;
}

int64_t file_capacity(const struct db *db)
{
    return db->max_size / GROWTH_BYTES * GROWTH_BYTES - MARGIN_BYTES;
}

/* One that fails loses nothing, since the pages stay in the log, and the next tries again. */
void file_checkpoint(struct db *db, bool now)
{
    if (now || db->wal_pages * db->page_size >= MIN(db->max_size / 8, MAX_WAL_BYTES)) {
        db->wal_pages = 0;
        db->error = db->error_number = 0;
        sqlite3_wal_checkpoint_v2(db->sqlite, "main", SQLITE_CHECKPOINT_PASSIVE, NULL, NULL);
        /* A checkpoint gives back the space that was taken ahead. */
        file_reserve(db, MIN(file_used(db), file_capacity(db)));
    }
}
