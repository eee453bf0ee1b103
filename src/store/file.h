/* The store's file: its lock, its format, its transactions and its write-ahead log. */
#pragma once

#include "base/error.h"
#include "store/db.h"
#include "store/internal.h"

enum file_status {
    FILE_OPEN,
    FILE_UNUSABLE, /* it is damaged or its disk is full, as db_trouble says */
    FILE_REFUSED,  /* the error says why */
};

/* Makes the file if need be, and keeps other daemons off it until the result is closed; or -1. */
int file_lock(const char *path, struct error *error);

enum file_status file_open(struct db *db, const char *path, struct error *error);
void file_close(struct db *db);

/* Whether its path now leads elsewhere, so that the next start would not find what is stored. */
bool file_has_moved(struct db *db);

/* Forgets the last error, and reads the clock. */
void file_begin(struct db *db);

/* Commits and syncs or, after an error, undoes all. `touch` writes even if nothing has changed. */
bool file_end(struct db *db, bool touch);

/* Moves the log's pages into the file, so that its space is used again, if `now` or it is long. */
void file_checkpoint(struct db *db, bool now);

/* Bytes of the file that are in use. */
int64_t file_used(struct db *db);

/* Takes the disk's space for that many bytes in use, and a margin. False when it has none. */
bool file_reserve(struct db *db, int64_t used);

/* How many bytes may be in use, so that the file and its margin stay within max_size. */
int64_t file_capacity(const struct db *db);
