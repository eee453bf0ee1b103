/* Copies a request into a job, which looks for its key and else adds it to the queue. */
#include "outbox/submission.h"

#include "observe/metrics.h"
#include "outbox/endpoint.h"
#include "outbox/queue.h"
#include "outbox/stored.h"
#include "store/digest.h"
#include "store/room.h"

#include <stdlib.h>
#include <sys/param.h>

struct submission {
    struct store_job job;
    struct outbox *outbox;
    struct str upstream, method, url, origin, authority, path, fields, key, fingerprint, lane;
    int flags;
    int64_t nonce;
    int64_t give_up_after_us;
    char *body;
    size_t body_size;
    size_t text_size;

    /* Its result. */
    enum submission_status status;
    struct delivery_id id;
    bool is_new;

    char text[];
};

/* ---- On the store's thread ---- */

/* False when the key is free, also because it has been kept for long enough. */
static bool find_earlier(struct submission *submission, struct db *db)
{
    sqlite3_stmt *row = db_row(
        db, "SELECT seq, nonce, fingerprint = ?, forget_us <= ? FROM deliveries WHERE key = ?",
        DB_VALUES(DB_BLOB(submission->fingerprint), DB_INT(db_now_us(db)),
                  DB_BLOB(submission->key)));
    if (!row) {
        return false;
    }
    struct delivery_id id = {db_int(row, 0), db_int(row, 1)};
    bool same = db_int(row, 2) != 0;
    bool forgotten = db_int(row, 3) != 0;
    sqlite3_reset(row);
    if (forgotten) {
        room_delete_delivery(db, id.seq);
        return false;
    }
    submission->id = id;
    submission->status = same ? SUBMISSION_ACCEPTED : SUBMISSION_CONFLICT;
    return true;
}

static struct db_value blob_or_null(struct str bytes)
{
    return bytes.len > 0 ? DB_BLOB(bytes) : DB_NULL;
}

static struct str piece_at(const struct submission *submission, size_t start)
{
    size_t left = submission->body_size - start;
    return left == 0 ? STR("") : (struct str){submission->body + start, MIN(left, PIECE_SIZE)};
}

static int64_t add_delivery(const struct submission *added, struct db *db)
{
    int64_t now_us = db_now_us(db);
    int64_t endpoint = queue_join(db, endpoint_of_url(added->url), added->upstream,
                                  now_us + added->give_up_after_us);
    db_run(
        db,
        "INSERT INTO deliveries (accepted_us, queued_us, nonce, endpoint, upstream, method, url, "
        "due_us, lane, key, fingerprint) VALUES (?1, ?1, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        DB_VALUES(DB_INT(now_us), DB_INT(added->nonce), DB_INT(endpoint), DB_TEXT(added->upstream),
                  DB_TEXT(added->method), DB_TEXT(added->url), queue_first_due(db, added->lane),
                  blob_or_null(added->lane), blob_or_null(added->key),
                  blob_or_null(added->fingerprint)));
    return db_inserted(db);
}

static void add_request(const struct submission *added, struct db *db, int64_t seq)
{
    db_run(db,
           "INSERT INTO requests (seq, origin, authority, path, flags, fields, size, body) "
           "VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
           DB_VALUES(DB_INT(seq), DB_TEXT(added->origin), DB_TEXT(added->authority),
                     DB_TEXT(added->path), DB_INT(added->flags), DB_BLOB(added->fields),
                     DB_INT((int64_t)added->body_size), DB_BLOB(piece_at(added, 0))));
    for (size_t start = PIECE_SIZE; start < added->body_size; start += PIECE_SIZE) {
        db_run(db, "INSERT INTO pieces (seq, start, bytes) VALUES (?, ?, ?)",
               DB_VALUES(DB_INT(seq), DB_INT((int64_t)start), DB_BLOB(piece_at(added, start))));
    }
}

static void run(struct store_job *job, struct db *db)
{
    struct submission *submission = CONTAINER_OF(job, struct submission, job);
    /* A new endpoint has the URL again, and so has that endpoint's index. */
    size_t size = submission->text_size + 2 * submission->url.len + submission->body_size;
    submission->status = SUBMISSION_REFUSED;
    submission->is_new = false;
    if ((submission->key.len > 0 && find_earlier(submission, db)) || !room_make(db, size)) {
        return;
    }
    submission->id = (struct delivery_id){add_delivery(submission, db), submission->nonce};
    add_request(submission, db, submission->id.seq);
    submission->status = SUBMISSION_ACCEPTED;
    submission->is_new = true;
    outbox_wake(submission->outbox);
}

static void free_submission(struct store_job *job)
{
    struct submission *submission = CONTAINER_OF(job, struct submission, job);
    metric_add(METRIC_OUTBOX_ACCEPTED, store_status(job) == STORE_DONE && submission->is_new);
    free(submission->body);
    free(submission);
}

/* ---- On the submitter's ---- */

static struct str place(struct submission *submission, struct str text)
{
    char *start = submission->text + submission->text_size;
    submission->text_size += text.len;
    str_put(start, text);
    return (struct str){start, text.len};
}

/* As a try will ask for it. */
static void place_url(struct submission *submission, const struct request *request,
                      const struct endpoint *endpoint)
{
    char origin[ORIGIN_TEXT_SIZE];
    submission->origin = place(submission, endpoint_spell_origin(endpoint->origin, origin));
    place(submission, request_prefix(request, endpoint));
    submission->path = place(submission, request->path);
    const char *start = submission->origin.ptr;
    submission->url =
        (struct str){start, (size_t)(submission->path.ptr + submission->path.len - start)};
}

static bool place_lane(struct submission *submission, struct str order)
{
    unsigned char sum[DIGEST_SIZE];
    struct digest digest;
    digest_begin(&digest);
    digest_add(&digest, endpoint_of_url(submission->url));
    digest_add(&digest, STR("\n"));
    digest_add(&digest, order);
    bool done = digest_end(&digest, sum);
    submission->lane = place(submission, (struct str){(char *)sum, done ? LANE_SIZE : 0});
    return done;
}

static struct submission *copy(const struct submitted *submitted)
{
    const struct request *request = submitted->request;
    const struct upstream *upstream = submitted->destination->upstream;
    struct endpoint endpoint =
        destination_endpoint(submitted->destination, request->pinned ? request->url : 0);
    struct str name = upstream->listed ? str_from(upstream->name) : STR("");
    struct submission *added =
        malloc(sizeof *added + ORIGIN_TEXT_SIZE + endpoint.prefix.len + 1 + request->path.len +
               name.len + request->head->method.len + request->authority.len + submitted->key.len +
               submitted->fingerprint.len + stored_fields_size(request->head) + LANE_SIZE);
    if (!added) {
        return NULL;
    }
    *added = (struct submission){.job = {.run = run, .free = free_submission}};
    place_url(added, request, &endpoint);
    added->upstream = place(added, name);
    added->method = place(added, request->head->method);
    added->authority = place(added, request->authority);
    added->key = place(added, submitted->key);
    added->fingerprint = place(added, submitted->fingerprint);
    added->fields = stored_put_fields(added->text + added->text_size, request->head);
    added->text_size += added->fields.len;
    added->flags = stored_flags(request);
    added->give_up_after_us = submitted->destination->route->policy.outbox.give_up_after_us;
    return added;
}

struct submission *submission_start(struct outbox *outbox, const struct submitted *submitted,
                                    struct task *task)
{
    struct submission *submission = copy(submitted);
    if (!submission || (submitted->order.len > 0 && !place_lane(submission, submitted->order))) {
        free(submission);
        free(submitted->body);
        return NULL;
    }
    submission->outbox = outbox;
    submission->nonce = (int64_t)rng_next(loop_rng());
    submission->body = submitted->body;
    submission->body_size = submitted->body_size;
    store_submit(outbox_store(outbox), &submission->job, task);
    return submission;
}

enum submission_status submission_poll(struct submission *submission)
{
    enum store_status status = store_poll(&submission->job);
    if (status == STORE_DONE) {
        return submission->status;
    }
    return status == STORE_PENDING ? SUBMISSION_PENDING : SUBMISSION_REFUSED;
}

struct str submission_id(const struct submission *submission, char text[DELIVERY_ID_SIZE])
{
    return delivery_id_format(submission->id, text);
}

void submission_release(struct submission *submission)
{
    if (submission) {
        store_release(&submission->job);
    }
}
