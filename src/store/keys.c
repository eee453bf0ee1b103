/* The jobs on the table of keys. A row that has expired counts as absent until it is swept. */
#include "store/keys.h"

#include "store/room.h"

#include <stdlib.h>

enum {
    ROW_BYTES = 192 /* with its share of the indexes */
};

static struct key_job *key_job_of(struct store_job *job)
{
    return CONTAINER_OF(job, struct key_job, job);
}

static struct str digest_bytes(const unsigned char digest[DIGEST_SIZE])
{
    return (struct str){(const char *)digest, DIGEST_SIZE};
}

static void copy_response(struct key_job *job, struct db *db, struct str response)
{
    job->response = malloc(response.len + 1);
    if (!job->response) {
        db_fail(db, SQLITE_NOMEM);
        return;
    }
    str_put(job->response, response);
    job->response_size = response.len;
}

static void run_look(struct store_job *base, struct db *db)
{
    struct key_job *job = key_job_of(base);
    free(job->response);
    job->response = NULL;
    job->state = KEY_FREE;
    job->mismatched = job->claimed = false;
    sqlite3_stmt *row =
        db_row(db, "SELECT state, fingerprint, response FROM keys WHERE id = ? AND expires_us > ?",
               DB_VALUES(DB_BLOB(digest_bytes(job->key.id)), DB_INT(db_now_us(db))));
    if (!row) {
        return;
    }
    int64_t state = db_int(row, 0);
    if (state < KEY_IN_DOUBT || state > KEY_TOO_LARGE) {
        db_fail(db, SQLITE_CORRUPT);
        return;
    }
    job->state = (enum key_state)state;
    job->mismatched = !str_equal(db_bytes(db, row, 1), digest_bytes(job->key.fingerprint));
    if (job->state == KEY_ANSWERED && !job->mismatched) {
        copy_response(job, db, db_bytes(db, row, 2));
    }
}

/* It replaces, since a row can expire and be swept while its request is still running. */
static void write_row(const struct key_job *job, struct db *db, enum key_state state)
{
    const struct key *key = &job->key;
    struct str response = {job->response, job->response_size};
    db_run(db,
           "INSERT OR REPLACE INTO keys (id, fingerprint, expires_us, state, response)"
           " VALUES (?, ?, ?, ?, ?)",
           DB_VALUES(DB_BLOB(digest_bytes(key->id)), DB_BLOB(digest_bytes(key->fingerprint)),
                     DB_INT(db_now_us(db) + key->keep_us), DB_INT(state),
                     state == KEY_ANSWERED ? DB_BLOB(response) : DB_NULL));
}

static void run_claim(struct store_job *base, struct db *db)
{
    struct key_job *job = key_job_of(base);
    run_look(base, db);
    job->claimed = job->state == KEY_FREE && room_make(db, ROW_BYTES);
    if (job->claimed) {
        write_row(job, db, KEY_IN_DOUBT);
    }
}

static void run_settle(struct store_job *base, struct db *db)
{
    const struct key_job *job = key_job_of(base);
    if (job->state == KEY_FREE) {
        db_run(db, "DELETE FROM keys WHERE id = ?", DB_VALUES(DB_BLOB(digest_bytes(job->key.id))));
        return;
    }
    /* The request has run, so its response is kept even by a store that this makes full. */
    (void)room_make(db, job->response_size);
    write_row(job, db, job->state);
}

static void key_job_free(struct store_job *job)
{
    free(key_job_of(job)->response);
    free(key_job_of(job));
}

static struct key_job *submit(struct store *store, struct key_job model, struct task *task)
{
    struct key_job *job = malloc(sizeof *job);
    if (!job) {
        free(model.response);
        return NULL;
    }
    *job = model;
    job->job.free = key_job_free;
    store_submit(store, &job->job, task);
    return job;
}

struct key_job *key_look(struct store *store, const struct key *key, struct task *task)
{
    return submit(store, (struct key_job){.job.run = run_look, .key = *key}, task);
}

struct key_job *key_claim(struct store *store, const struct key *key, struct task *task)
{
    return submit(store, (struct key_job){.job.run = run_claim, .key = *key}, task);
}

struct key_job *key_settle(struct store *store, const struct key *key, enum key_state state,
                           const struct str *parts, size_t part_count, struct task *task)
{
    struct key_job model = {.job.run = run_settle, .key = *key, .state = state};
    if (state != KEY_ANSWERED) {
        return submit(store, model, task);
    }
    for (size_t i = 0; i < part_count; i++) {
        model.response_size += parts[i].len;
    }
    char *end = model.response = malloc(model.response_size + 1);
    if (!end) {
        return NULL;
    }
    for (size_t i = 0; i < part_count; i++) {
        end = str_put(end, parts[i]);
    }
    return submit(store, model, task);
}
