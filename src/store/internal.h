/* What the store's own files know of its connection. */
#pragma once

#include "base/table.h"

#include <sqlite3.h>
#include <stdatomic.h>

#define TROUBLE_DAMAGED "the store's file is damaged"
#define TROUBLE_MOVED "the store's file has been deleted or replaced"
#define TROUBLE_DISK_FULL "the store's disk is full"
#define TROUBLE_STALLED "the store's disk is not answering"
#define TROUBLE_MAX_SIZE "the store is full: it has reached store.max_size"

struct db {
    sqlite3 *sqlite; /* NULL while the file is not open */
    struct table statements;
    struct statement *latest; /* a list of all of them */
    int64_t opened_us;
    int64_t offset_us; /* from the monotonic clock to the store's */
    _Atomic int64_t max_size;
    int64_t page_size;
    int wal_pages;
    const char *damage; /* why nothing new may be stored until a restart, or NULL */

    /* Of the present transaction. */
    int64_t now_us;
    int64_t changes; /* the count of them at its start */
    int error;       /* SQLite's code for the first one */
    int error_number;
    int64_t room;        /* bytes that are known to fit */
    const char *refusal; /* why room_make said no, or NULL */
    int refusals;
};

/* Notes SQLite's result, and says whether all is still well. */
bool db_check(struct db *db, int code);

/* Ends every statement that has rows left. */
void db_reset(struct db *db);

/* Frees the statements and the connection. */
void db_close(struct db *db);

/* What the error means to a person, in a constant phrase. */
const char *db_trouble(const struct db *db);

bool db_error_is_damage(const struct db *db);
bool db_error_is_full_disk(const struct db *db);
