/* Writes a head's fields as text, and makes a head of them again for each try. */
#include "outbox/stored.h"

#include "outbox/signature.h"

#include <stdlib.h>
#include <sys/param.h>

enum {
    ADDED_FIELDS = 4 /* the key, and the three of a signature */
};

/* The columns of the query in stored_open. */
enum column {
    COLUMN_NONCE,
    COLUMN_UPSTREAM,
    COLUMN_METHOD,
    COLUMN_ORIGIN,
    COLUMN_AUTHORITY,
    COLUMN_PATH,
    COLUMN_FLAGS,
    COLUMN_FIELDS,
    COLUMN_SIZE,
};

int stored_flags(const struct request *request)
{
    return (request->prefixed ? STORED_PREFIXED : 0) | (request->bare ? STORED_BARE : 0) |
           (request->pinned ? STORED_PINNED : 0) |
           (request->head->version == 20 ? STORED_HTTP2 : 0) |
           (request->head->body_length == BODY_NONE ? STORED_NO_BODY : 0);
}

static bool is_stored(const struct field *field)
{
    return !field->hop_by_hop && field->id != FIELD_HOST && field->id != FIELD_CONTENT_LENGTH;
}

size_t stored_fields_size(const struct head *head)
{
    size_t size = 0;
    for (size_t i = 0; i < head->field_count; i++) {
        size += head->fields[i].name.len + head->fields[i].value.len + STR(": \r\n").len;
    }
    return size;
}

struct str stored_put_fields(char *space, const struct head *head)
{
    char *end = space;
    for (size_t i = 0; i < head->field_count; i++) {
        const struct field *field = &head->fields[i];
        if (is_stored(field)) {
            end = str_put(str_put(end, field->name), STR(": "));
            end = str_put(str_put(end, field->value), STR("\r\n"));
        }
    }
    return (struct str){space, (size_t)(end - space)};
}

struct field stored_take_field(struct str *lines)
{
    struct str line = str_cut(lines, '\n');
    struct str value = str_cut(&line, '\r');
    struct str name = str_cut(&value, ':');
    return (struct field){name, str_trim(value), .id = field_id_for(name)};
}

static size_t count_lines(struct str text)
{
    size_t count = 0;
    for (; text.len > 0; count++) {
        str_cut(&text, '\n');
    }
    return count;
}

static bool read_head(struct stored *stored, struct db *db, sqlite3_stmt *row)
{
    struct str method = db_bytes(db, row, COLUMN_METHOD);
    struct str authority = db_bytes(db, row, COLUMN_AUTHORITY);
    struct str path = db_bytes(db, row, COLUMN_PATH);
    struct str lines = db_bytes(db, row, COLUMN_FIELDS);
    int64_t flags = db_int(row, COLUMN_FLAGS);
    size_t size = sizeof(struct head) + (count_lines(lines) + ADDED_FIELDS) * sizeof(struct field);
    struct head *head = malloc(size + method.len + authority.len + path.len + lines.len);
    if (!head) {
        db_fail(db, SQLITE_NOMEM);
        return false;
    }
    char *space = (char *)head + size;
    *head = (struct head){
        .version = flags & STORED_HTTP2 ? 20 : 11,
        .keep_alive = true,
        .body_length = flags & STORED_NO_BODY ? BODY_NONE : time_max(db_int(row, COLUMN_SIZE), 0),
    };
    head->method = str_place(&space, method);
    head->target = str_place(&space, path);
    for (lines = str_place(&space, lines); lines.len > 0;) {
        head_append(head, stored_take_field(&lines));
    }
    stored->head = head;
    stored->request = (struct request){
        .head = head,
        .path = head->target,
        .authority = str_place(&space, authority),
        .prefixed = (flags & STORED_PREFIXED) != 0,
        .bare = (flags & STORED_BARE) != 0,
        .pinned = (flags & STORED_PINNED) != 0,
    };
    return !db_failed(db);
}

enum routing stored_open(struct stored *stored, struct db *db, const struct routes *routes,
                         int64_t seq)
{
    struct url url;
    sqlite3_stmt *row =
        db_row(db,
               "SELECT nonce, upstream, method, origin, authority, path, flags, fields, size "
               "FROM deliveries JOIN requests USING (seq) WHERE seq = ?",
               &DB_INT(seq));
    if (!row || url_parse(&url, db_bytes(db, row, COLUMN_ORIGIN))) {
        db_fail(db, SQLITE_CORRUPT);
        return ROUTING_BUSY;
    }
    stored->id = (struct delivery_id){seq, db_int(row, COLUMN_NONCE)};
    struct str upstream = db_bytes(db, row, COLUMN_UPSTREAM);
    if (!read_head(stored, db, row)) {
        return ROUTING_BUSY;
    }
    struct destination found;
    enum routing routing =
        routes->router->find(routes->snapshot, upstream, &url.origin, &stored->request, &found);
    if (routing == ROUTING_FOUND) {
        stored->destination = found;
    }
    return routing;
}

struct str stored_piece(struct db *db, struct delivery_id id, int64_t start)
{
    sqlite3_stmt *row = start == 0
                            ? db_row(db, "SELECT body FROM requests WHERE seq = ?", &DB_INT(id.seq))
                            : db_row(db,
                                     "SELECT bytes FROM deliveries JOIN pieces USING (seq) "
                                     "WHERE seq = ? AND nonce = ? AND start = ?",
                                     DB_VALUES(DB_INT(id.seq), DB_INT(id.nonce), DB_INT(start)));
    return row ? db_bytes(db, row, 0) : STR("");
}

/* Empty, with the job failed, unless it has just the size that it should. */
static struct str whole_piece(const struct stored *stored, struct db *db, int64_t start)
{
    struct str piece = stored_piece(db, stored->id, start);
    if ((int64_t)piece.len != MIN(stored->head->body_length - start, PIECE_SIZE)) {
        db_fail(db, SQLITE_CORRUPT);
        return STR("");
    }
    return piece;
}

static bool sign_with(const struct stored *stored, struct db *db, struct str secret,
                      struct str timestamp, char text[SIGNATURE_LENGTH + 1])
{
    EVP_MAC_CTX *signature = signature_begin(secret, str_from(stored->id_text), timestamp);
    bool whole = true;
    for (int64_t start = 0; whole && start < stored->head->body_length; start += PIECE_SIZE) {
        whole = signature_add(signature, whole_piece(stored, db, start)) && !db_failed(db);
    }
    return signature_end(signature, text) && whole;
}

static bool sign(struct stored *stored, struct db *db, const struct name_list *secrets)
{
    struct str timestamp =
        str_from_count((uint64_t)(loop_wall_us() / SECOND_US), stored->timestamp);
    size_t size = secrets->count * (SIGNATURE_LENGTH + 1);
    stored->signatures = malloc(size);
    if (!stored->signatures) {
        return false;
    }
    for (size_t i = 0; i < secrets->count; i++) {
        char *text = stored->signatures + i * (SIGNATURE_LENGTH + 1);
        if (!sign_with(stored, db, secrets->items[i], timestamp, text)) {
            return false;
        }
        text[SIGNATURE_LENGTH] = ' ';
    }
    head_set(stored->head, field_make(FIELD_WEBHOOK_ID, str_from(stored->id_text)));
    head_set(stored->head, field_make(FIELD_WEBHOOK_TIMESTAMP, timestamp));
    head_set(stored->head,
             field_make(FIELD_WEBHOOK_SIGNATURE, (struct str){stored->signatures, size - 1}));
    return true;
}

static bool read_first_piece(struct stored *stored, struct db *db)
{
    struct str piece = whole_piece(stored, db, 0);
    stored->first_piece = piece.len > 0 ? malloc(piece.len) : NULL;
    return stored->first_piece && str_put(stored->first_piece, piece);
}

bool stored_prepare(struct stored *stored, struct db *db)
{
    const struct name_list *secrets = &stored_settings(stored)->secrets;
    struct str id = delivery_id_format(stored->id, stored->id_text);
    if (head_value(stored->head, FIELD_IDEMPOTENCY_KEY).len == 0) {
        head_set(stored->head, field_make(FIELD_IDEMPOTENCY_KEY, id));
    }
    if ((secrets->count > 0 && !sign(stored, db, secrets)) ||
        (stored->head->body_length > 0 && !read_first_piece(stored, db))) {
        db_fail(db, SQLITE_NOMEM);
    }
    return !db_failed(db);
}

void stored_fini(struct stored *stored)
{
    if (stored->destination.route) {
        destination_fini(&stored->destination);
    }
    free(stored->head);
    free(stored->signatures);
    free(stored->first_piece);
    stored->destination = (struct destination){0};
    stored->head = NULL;
    stored->signatures = stored->first_piece = NULL;
}
