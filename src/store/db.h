/*
 * SQL, for the jobs that run on the store's thread.
 *
 * The first error sticks: every later call does nothing and finds no row, and the store undoes the
 * job. So a job reads from top to bottom, and checks for errors only where it would loop.
 */
#pragma once

#include "base/str.h"

#include <sqlite3.h>

struct db;

struct db_value {
    int type; /* SQLITE_INTEGER, SQLITE_TEXT, SQLITE_BLOB or SQLITE_NULL */
    int64_t number;
    struct str bytes; /* borrowed until the statement's last row has been read */
};

#define DB_NULL ((struct db_value){.type = SQLITE_NULL})
#define DB_INT(value) ((struct db_value){.type = SQLITE_INTEGER, .number = (value)})
#define DB_TEXT(value) ((struct db_value){.type = SQLITE_TEXT, .bytes = (value)})
#define DB_BLOB(value) ((struct db_value){.type = SQLITE_BLOB, .bytes = (value)})
#define DB_VALUES(...) ((const struct db_value[]){__VA_ARGS__})

/*
 * `sql` is a constant, by whose address the statement is cached. `values` has one for each of its
 * parameters, and is NULL when there are none.
 *
 *     sqlite3_stmt *rows = db_query(db, "SELECT a FROM t WHERE b = ?", DB_VALUES(DB_INT(7)));
 *     while (db_next(db, rows)) {
 *         use(db_int(rows, 0));
 *     }
 *
 * Rows may be left unread.
 */
sqlite3_stmt *db_query(struct db *db, const char *sql, const struct db_value *values);
bool db_next(struct db *db, sqlite3_stmt *rows);

/* The two in one, for a query of which only the first row matters. NULL when it has none. */
sqlite3_stmt *db_row(struct db *db, const char *sql, const struct db_value *values);

/* The first column of the first row, or 0 when there is none. */
int64_t db_number(struct db *db, const char *sql, const struct db_value *values);

/* For a statement that gives no rows. Returns how many it changed. */
int db_run(struct db *db, const char *sql, const struct db_value *values);

/* The rowid of the latest INSERT. */
int64_t db_inserted(struct db *db);

static inline int64_t db_int(sqlite3_stmt *row, int column)
{
    return sqlite3_column_int64(row, column);
}

static inline bool db_is_null(sqlite3_stmt *row, int column)
{
    return sqlite3_column_type(row, column) == SQLITE_NULL;
}

/* A text or a blob, until the statement's next row. NULL is empty. */
struct str db_bytes(struct db *db, sqlite3_stmt *row, int column);

bool db_failed(const struct db *db);

/* Whether any job has met damage since the file was opened. */
bool db_is_damaged(const struct db *db);

/* Fails the job for a reason of its own: SQLITE_NOMEM, or SQLITE_CORRUPT for a senseless row. */
void db_fail(struct db *db, int code);

/*
 * The store's clock, which all times in the file are on. It reads much like the wall clock, but no
 * jump of that moves it: it keeps pace with the monotonic clock while retryd runs, and adds the
 * time for which retryd was stopped. It stands still within a transaction.
 */
int64_t db_now_us(const struct db *db);

/* What it read when this process opened the file. */
int64_t db_opened_us(const struct db *db);

/* How far it is ahead of the monotonic clock. */
int64_t db_offset_us(const struct db *db);

/* A time of the store's clock as the wall clock would now tell it, for showing. */
int64_t db_wall_us(const struct db *db, int64_t store_us);
