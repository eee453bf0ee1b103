/* Pseudo-fields first, then the end-to-end fields, then the framing, which is written afresh. */
#include "h2/encode.h"

#include "base/recycle.h"
#include "h1/encode.h"

#include <stdlib.h>

enum {
    MAX_OWN_FIELDS = 6
};

/*
 * Many clients share a connection's compression table, where the size of one's guess would tell
 * it about another's secret (RFC 7541, section 7.1).
 */
#define FIELDS_NEVER_INDEXED                                                               \
    (FIELD_BIT(FIELD_API_KEY) | FIELD_BIT(FIELD_AUTHORIZATION) | FIELD_BIT(FIELD_COOKIE) | \
     FIELD_BIT(FIELD_DPOP) | FIELD_BIT(FIELD_X_API_KEY))

/* Each of these is new every time, and would only push others out of the table. */
#define FIELDS_UNIQUE (FIELD_BIT(FIELD_RETRYD_REQUEST_ID) | FIELD_BIT(FIELD_TRACEPARENT))

struct writer {
    struct h2_fields *fields;
    char *end;
};

/* The text of the HTTP/1 head is no shorter than that of these fields. */
static bool begin(struct writer *writer, const struct outgoing *head)
{
    size_t count =
        MAX_OWN_FIELDS + head->added_count + (head->source ? head->source->field_count : 0);
    writer->fields =
        recycle_alloc(sizeof *writer->fields + count * sizeof(nghttp2_nv) + h1_head_bound(head));
    if (writer->fields) {
        writer->fields->count = 0;
        writer->end = (char *)(writer->fields->items + count);
    }
    return writer->fields != NULL;
}

/* libnghttp2 keeps `name` as it is, so it is a lower-case constant unless the flag is cleared. */
static nghttp2_nv *put(struct writer *writer, struct str name, struct str value)
{
    nghttp2_nv *item = &writer->fields->items[writer->fields->count++];
    value = str_place(&writer->end, value);
    *item = (nghttp2_nv){(uint8_t *)name.ptr, (uint8_t *)value.ptr, name.len, value.len,
                         NGHTTP2_NV_FLAG_NO_COPY_NAME};
    return item;
}

static void put_field(struct writer *writer, const struct field *field)
{
    bool known = field->id != FIELD_OTHER;
    struct str name = known ? field_lower_name(field->id) : str_place(&writer->end, field->name);
    bool unindexed = FIELD_BIT(field->id) & (FIELDS_NEVER_INDEXED | FIELDS_UNIQUE);
    put(writer, name, str_trim(field->value))->flags =
        (known ? NGHTTP2_NV_FLAG_NO_COPY_NAME : 0) | (unindexed ? NGHTTP2_NV_FLAG_NO_INDEX : 0);
}

static void put_count(struct writer *writer, struct str name, int64_t count)
{
    char digits[STR_COUNT_SIZE];
    put(writer, name, str_from_count((uint64_t)count, digits));
}

static void put_each(struct writer *writer, const struct field *fields, size_t count,
                     uint64_t dropped)
{
    for (const struct field *field = fields; field < fields + count; field++) {
        if (!field->hop_by_hop && !(FIELD_BIT(field->id) & (dropped | FIELDS_HOP_BY_HOP))) {
            put_field(writer, field);
        }
    }
}

static void put_fields(struct writer *writer, const struct outgoing *head, uint64_t rewritten)
{
    if (head->source) {
        put_each(writer, head->source->fields, head->source->field_count,
                 head->dropped | rewritten);
    }
    if (head->added_count > 0) {
        put_each(writer, head->added, head->added_count, rewritten);
    }
}

/* END_STREAM says that a body is empty, so a length of 0 is only ever passed on. */
static void put_length(struct writer *writer, const struct outgoing *head)
{
    if (head->body_length > 0 ||
        (head->body_length == 0 && head->source && head_has(head->source, FIELD_CONTENT_LENGTH))) {
        put_count(writer, STR("content-length"), head->body_length);
    }
}

struct h2_fields *h2_encode_request(const struct outgoing *request, bool secure)
{
    struct writer writer;
    if (!begin(&writer, request)) {
        return NULL;
    }
    put(&writer, STR(":method"), request->method);
    put(&writer, STR(":scheme"), secure ? STR("https") : STR("http"));
    put(&writer, STR(":authority"), request->authority);
    nghttp2_nv *path = put(&writer, STR(":path"), STR(""));
    for (size_t i = 0; i < COUNT_OF(request->target); i++) {
        writer.end = str_put(writer.end, request->target[i]);
        path->valuelen += request->target[i].len;
    }
    put_fields(&writer, request, FIELD_BIT(FIELD_HOST) | FIELD_BIT(FIELD_CONTENT_LENGTH));
    if (request->source && head_lists(request->source, FIELD_TE, STR("trailers"))) {
        put(&writer, STR("te"), STR("trailers"));
    }
    put_length(&writer, request);
    return writer.fields;
}

/* An HTTP/2 client takes a length on a 1xx or a 204 for a malformed response. */
static void put_absent_length(struct writer *writer, const struct outgoing *response)
{
    struct str length = outgoing_absent_length(response);
    if (length.len > 0 && response->status >= 200 && response->status != 204) {
        put(writer, STR("content-length"), length);
    }
}

struct h2_fields *h2_encode_response(const struct outgoing *response)
{
    struct writer writer;
    if (!begin(&writer, response)) {
        return NULL;
    }
    put_count(&writer, STR(":status"), response->status);
    put_fields(&writer, response, FIELD_BIT(FIELD_CONTENT_LENGTH));
    if (response->body_length == BODY_NONE) {
        put_absent_length(&writer, response);
    } else {
        put_length(&writer, response);
    }
    return writer.fields;
}

struct h2_fields *h2_encode_trailers(const struct head *trailers)
{
    struct writer writer;
    struct outgoing section = {.source = trailers};
    if (begin(&writer, &section)) {
        put_fields(&writer, &section, FIELDS_NOT_TRAILERS);
    }
    return writer.fields;
}
