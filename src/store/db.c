/* Prepares, caches and runs statements, and keeps the first error. */
#include "store/db.h"

#include "io/loop.h"
#include "store/internal.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>

struct statement {
    struct table_entry entry;
    struct statement *earlier;
    const char *sql;
    sqlite3_stmt *prepared;
};

void db_fail(struct db *db, int code)
{
    if (db->error == SQLITE_OK) {
        db->error = code;
        /* sqlite3_system_errno misses the errors of a commit. */
        db->error_number = code == SQLITE_IOERR ? errno : 0;
    }
}

bool db_check(struct db *db, int code)
{
    if (code != SQLITE_OK && code != SQLITE_ROW && code != SQLITE_DONE) {
        db_fail(db, code & 0xff);
    }
    return db->error == SQLITE_OK;
}

bool db_failed(const struct db *db)
{
    return db->error != SQLITE_OK;
}

bool db_is_damaged(const struct db *db)
{
    return db->damage != NULL;
}

bool db_error_is_damage(const struct db *db)
{
    return db->error == SQLITE_CORRUPT || db->error == SQLITE_NOTADB;
}

bool db_error_is_full_disk(const struct db *db)
{
    return db->error == SQLITE_FULL || db->error_number == ENOSPC || db->error_number == EDQUOT ||
           db->error_number == EFBIG;
}

const char *db_trouble(const struct db *db)
{
    if (db_error_is_damage(db)) {
        return TROUBLE_DAMAGED;
    }
    if (db_error_is_full_disk(db)) {
        return TROUBLE_DISK_FULL;
    }
    return db->error == SQLITE_BUSY ? "another program has locked the store"
                                    : sqlite3_errstr(db->error);
}

static struct str key_of(const char *const *sql)
{
    return (struct str){(const char *)sql, sizeof *sql};
}

static sqlite3_stmt *prepare(struct db *db, const char *sql)
{
    sqlite3_stmt *prepared = NULL;
    if (!db_check(db, sqlite3_prepare_v3(db->sqlite, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared,
                                         NULL))) {
        return NULL;
    }
    struct statement *statement = malloc(sizeof *statement);
    if (statement) {
        *statement = (struct statement){.earlier = db->latest, .sql = sql, .prepared = prepared};
    }
    if (!statement || !table_insert(&db->statements, &statement->entry, key_of(&statement->sql))) {
        free(statement);
        sqlite3_finalize(prepared);
        db_fail(db, SQLITE_NOMEM);
        return NULL;
    }
    db->latest = statement;
    return prepared;
}

static int bind_value(sqlite3_stmt *statement, int place, const struct db_value *value)
{
    /* SQLite would take a null pointer for NULL. */
    const char *bytes = value->bytes.ptr ? value->bytes.ptr : "";
    switch (value->type) {
    case SQLITE_INTEGER:
        return sqlite3_bind_int64(statement, place, value->number);
    case SQLITE_TEXT:
        return sqlite3_bind_text64(statement, place, bytes, value->bytes.len, SQLITE_STATIC,
                                   SQLITE_UTF8);
    case SQLITE_BLOB:
        return sqlite3_bind_blob64(statement, place, bytes, value->bytes.len, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(statement, place);
    }
}

sqlite3_stmt *db_query(struct db *db, const char *sql, const struct db_value *values)
{
    if (db_failed(db)) {
        return NULL;
    }
    struct table_entry *known = table_find(&db->statements, key_of(&sql));
    sqlite3_stmt *statement =
        known ? CONTAINER_OF(known, struct statement, entry)->prepared : prepare(db, sql);
    sqlite3_reset(statement);
    int count = values ? sqlite3_bind_parameter_count(statement) : 0;
    for (int i = 0; i < count; i++) {
        db_check(db, bind_value(statement, i + 1, &values[i]));
    }
    return statement;
}

bool db_next(struct db *db, sqlite3_stmt *rows)
{
    if (db_failed(db)) {
        return false;
    }
    int code = sqlite3_step(rows);
    return db_check(db, code) && code == SQLITE_ROW;
}

sqlite3_stmt *db_row(struct db *db, const char *sql, const struct db_value *values)
{
    sqlite3_stmt *rows = db_query(db, sql, values);
    return db_next(db, rows) ? rows : NULL;
}

int db_run(struct db *db, const char *sql, const struct db_value *values)
{
    db_row(db, sql, values);
    return db_failed(db) ? 0 : sqlite3_changes(db->sqlite);
}

int64_t db_number(struct db *db, const char *sql, const struct db_value *values)
{
    sqlite3_stmt *row = db_row(db, sql, values);
    int64_t number = row ? db_int(row, 0) : 0;
    sqlite3_reset(row);
    return number;
}

int64_t db_inserted(struct db *db)
{
    return sqlite3_last_insert_rowid(db->sqlite);
}

struct str db_bytes(struct db *db, sqlite3_stmt *row, int column)
{
    const char *bytes = sqlite3_column_blob(row, column);
    if (!bytes && sqlite3_errcode(db->sqlite) == SQLITE_NOMEM) {
        db_fail(db, SQLITE_NOMEM);
    }
    return bytes ? (struct str){bytes, (size_t)sqlite3_column_bytes(row, column)} : STR("");
}

void db_reset(struct db *db)
{
    for (const struct statement *each = db->latest; each; each = each->earlier) {
        if (sqlite3_stmt_busy(each->prepared)) {
            sqlite3_reset(each->prepared);
        }
    }
}

void db_close(struct db *db)
{
    while (db->latest) {
        struct statement *statement = db->latest;
        db->latest = statement->earlier;
        sqlite3_finalize(statement->prepared);
        free(statement);
    }
    table_fini(&db->statements);
    db->statements = (struct table){0};
    sqlite3_close(db->sqlite);
    db->sqlite = NULL;
}

int64_t db_now_us(const struct db *db)
{
    return db->now_us;
}

int64_t db_opened_us(const struct db *db)
{
    return db->opened_us;
}

int64_t db_offset_us(const struct db *db)
{
    return db->offset_us;
}

int64_t db_wall_us(const struct db *db, int64_t store_us)
{
    return store_us - (clock_read_us(CLOCK_MONOTONIC) + db->offset_us) + loop_wall_us();
}
