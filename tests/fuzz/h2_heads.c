/*
 * Fuzzes the translation of heads between the versions. A head that one version takes must be
 * taken by the other once it is translated, and must say the same there.
 *
 * An input is tried as an HTTP/1 head, and as HTTP/2 fields: a name, '=' and a value, each field
 * ended by '|'. Fields pass through libnghttp2, since its checks are part of the translation.
 */
#include "fuzz.h"
#include "h1/encode.h"
#include "h1/parse.h"
#include "h2/decode.h"
#include "h2/encode.h"

#include <stdlib.h>

enum {
    MAX_HEAD = 1 << 20,
    MAX_FIELDS = 64,
};

struct reader {
    struct h2_section section;
    bool is_request;
    struct head *head;
};

/* NOLINTNEXTLINE(readability-function-size): the library sets the signature. */
static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_length, const uint8_t *value, size_t value_length, uint8_t flags,
                     void *context)
{
    (void)session;
    (void)frame;
    (void)flags;
    struct reader *reader = context;
    h2_section_add(&reader->section, (struct str){(const char *)name, name_length},
                   (struct str){(const char *)value, value_length}, MAX_HEAD);
    return 0;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *context)
{
    (void)session;
    struct reader *reader = context;
    if (frame->hd.type == NGHTTP2_HEADERS) {
        reader->head = reader->is_request ? h2_decode_request(&reader->section, false, false).head
                                          : h2_decode_response(&reader->section, false, false).head;
    }
    return 0;
}

static void deliver(nghttp2_session *from, nghttp2_session *to)
{
    const uint8_t *data = NULL;
    for (ssize_t size; (size = nghttp2_session_mem_send(from, &data)) > 0;) {
        nghttp2_session_mem_recv(to, data, (size_t)size);
    }
}

/* Sends the fields from one session to another. NULL when they are refused. */
static struct head *read_http2(const nghttp2_nv *fields, size_t count, bool is_request)
{
    static const nghttp2_nv get[] = {
        {(uint8_t *)":method", (uint8_t *)"GET", 7, 3, 0},
        {(uint8_t *)":scheme", (uint8_t *)"http", 7, 4, 0},
        {(uint8_t *)":authority", (uint8_t *)"a", 10, 1, 0},
        {(uint8_t *)":path", (uint8_t *)"/", 5, 1, 0},
    };
    struct reader reader = {.is_request = is_request};
    nghttp2_session_callbacks *reading, *silent;
    nghttp2_session *client, *server;
    nghttp2_session_callbacks_new(&silent);
    nghttp2_session_callbacks_new(&reading);
    nghttp2_session_callbacks_set_on_header_callback(reading, on_header);
    nghttp2_session_callbacks_set_on_frame_recv_callback(reading, on_frame);
    nghttp2_session_client_new(&client, is_request ? silent : reading, &reader);
    nghttp2_session_server_new(&server, is_request ? reading : silent, &reader);
    nghttp2_submit_settings(client, 0, NULL, 0);
    nghttp2_submit_settings(server, 0, NULL, 0);
    nghttp2_submit_headers(client, 0, -1, NULL, is_request ? fields : get,
                           is_request ? count : COUNT_OF(get), NULL);
    deliver(client, server);
    if (!is_request) {
        nghttp2_submit_headers(server, 0, 1, NULL, fields, count, NULL);
        deliver(server, client);
    }
    nghttp2_session_del(client);
    nghttp2_session_del(server);
    nghttp2_session_callbacks_del(reading);
    nghttp2_session_callbacks_del(silent);
    h2_section_clear(&reader.section);
    return reader.head;
}

static struct h1_parsed read_http1(struct str text, bool is_request)
{
    uint32_t scanned = 0;
    return is_request ? h1_parse_request(text, MAX_HEAD, &scanned)
                      : h1_parse_response(text, MAX_HEAD, &scanned, H1_ASKED_PLAIN);
}

static struct outgoing pass_on(const struct head *head, struct str authority)
{
    return (struct outgoing){.source = head,
                             .method = head->method,
                             .target = {head->target},
                             .authority = authority,
                             .status = head->status,
                             .body_length = head->body_length};
}

/* The next field that crosses as it is, or NULL. */
static const struct field *next_plain(const struct head *head, size_t *index)
{
    const uint64_t rewritten =
        FIELD_BIT(FIELD_CONTENT_LENGTH) | FIELD_BIT(FIELD_COOKIE) | FIELD_BIT(FIELD_HOST);
    while (*index < head->field_count) {
        const struct field *field = &head->fields[(*index)++];
        if (!field->hop_by_hop && !(FIELD_BIT(field->id) & rewritten)) {
            return field;
        }
    }
    return NULL;
}

static void require_same(const struct head *before, const struct head *after)
{
    FUZZ_REQUIRE(str_equal(before->method, after->method));
    FUZZ_REQUIRE(str_equal(before->target, after->target));
    FUZZ_REQUIRE(before->status == after->status);
    for (size_t i = 0, j = 0;;) {
        const struct field *sent = next_plain(before, &i), *got = next_plain(after, &j);
        if (!sent || !got) {
            FUZZ_REQUIRE(sent == got);
            return;
        }
        FUZZ_REQUIRE(str_equal_nocase(sent->name, got->name) && str_equal(sent->value, got->value));
    }
}

static void from_http2(struct str input, bool is_request)
{
    nghttp2_nv fields[MAX_FIELDS];
    size_t count = 0;
    while (input.len > 0 && count < MAX_FIELDS) {
        struct str value = str_cut(&input, '|');
        struct str name = str_cut(&value, '=');
        fields[count++] =
            (nghttp2_nv){(uint8_t *)name.ptr, (uint8_t *)value.ptr, name.len, value.len, 0};
    }
    struct head *head = read_http2(fields, count, is_request);
    if (!head) {
        return;
    }
    struct outgoing outgoing = pass_on(head, head_value(head, FIELD_HOST));
    char *text = malloc(h1_head_bound(&outgoing));
    size_t size =
        is_request ? h1_encode_request(text, &outgoing) : h1_encode_response(text, &outgoing, 11);
    struct h1_parsed parsed = read_http1((struct str){text, size}, is_request);
    fuzz_report(parsed.cause);
    FUZZ_REQUIRE(parsed.head && parsed.consumed == size);
    if (parsed.head) {
        FUZZ_REQUIRE(parsed.head->body_length == head->body_length);
        require_same(head, parsed.head);
    }
    free(parsed.head);
    free(text);
    free(head);
}

/* The proxy sends no other kind on as HTTP/2. */
static bool may_cross(const struct head *head)
{
    if (head->status != 0) {
        return head->status != 101;
    }
    return head->target.ptr[0] == '/' && !str_equal(head->method, STR("CONNECT"));
}

static void from_http1(struct str input, bool is_request)
{
    struct head *head = read_http1(input, is_request).head;
    if (head && may_cross(head)) {
        struct outgoing outgoing = pass_on(head, STR("a"));
        struct h2_fields *fields =
            is_request ? h2_encode_request(&outgoing, false) : h2_encode_response(&outgoing);
        struct head *after = read_http2(fields->items, fields->count, is_request);
        FUZZ_REQUIRE(after != NULL);
        if (after) {
            FUZZ_REQUIRE(after->body_length < 0 || after->body_length == head->body_length);
            require_same(head, after);
        }
        free(after);
        free(fields);
    }
    free(head);
}

void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    if (str_starts_with(input, STR(":"))) {
        from_http2(input, !str_starts_with(input, STR(":status")));
    } else {
        from_http1(input, !str_starts_with(input, STR("HTTP/")));
    }
}
