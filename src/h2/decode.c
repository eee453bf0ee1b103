/*
 * libnghttp2 has checked each field, and the rules of RFC 9113, section 8. What is left is to give
 * the head the shape of an HTTP/1 one, and to refuse what an HTTP/1 head could not say.
 */
#include "h2/decode.h"

#include "base/recycle.h"
#include "h1/parse.h"
#include "h1/syntax.h"
#include "http/grpc.h"

#include <stdlib.h>

enum {
    FIELD_OVERHEAD = 32 /* RFC 9113, section 6.5.2 */
};

/* In `records`, each is followed by its name and its value. */
struct record {
    uint32_t name_length, value_length;
};

struct pseudo_fields {
    struct str method, scheme, authority, path, status;
};

/* A head under construction, and the free end of its text. */
struct draft {
    struct head *head;
    char *end;
    struct pseudo_fields pseudo;
    bool announces_trailers;
};

void h2_section_add(struct h2_section *section, struct str name, struct str value, size_t max_size)
{
    section->size += name.len + value.len + FIELD_OVERHEAD;
    if (section->size > max_size || section->count == H1_MAX_FIELDS) {
        section->verdict = H2_TOO_LARGE;
        return;
    }
    value = str_trim(value);
    struct record record = {(uint32_t)name.len, (uint32_t)value.len};
    if (!buffer_reserve(&section->records, sizeof record + name.len + value.len)) {
        section->verdict = H2_NO_MEMORY;
        return;
    }
    char *end =
        str_put(buffer_tail(section->records), (struct str){(char *)&record, sizeof record});
    section->records->end = (size_t)(str_put(str_put(end, name), value) - section->records->data);
    section->count++;
}

void h2_section_clear(struct h2_section *section)
{
    buffer_release(&section->records);
    *section = (struct h2_section){0};
}

static struct field take_record(struct str *rest)
{
    struct record record;
    memcpy(&record, rest->ptr, sizeof record);
    const char *name = rest->ptr + sizeof record;
    *rest = str_skip(*rest, sizeof record + record.name_length + record.value_length);
    return (struct field){.name = {name, record.name_length},
                          .value = {name + record.name_length, record.value_length}};
}

static struct str keep(struct draft *draft, struct str text)
{
    return str_place(&draft->end, text);
}

static void add_field(struct draft *draft, enum field_id id, struct str name, struct str value)
{
    head_append(draft->head,
                (struct field){name, value, id, (FIELD_BIT(id) & FIELDS_HOP_BY_HOP) != 0});
}

static void note_pseudo(struct pseudo_fields *pseudo, struct field field)
{
    if (str_equal(field.name, STR(":status"))) {
        pseudo->status = field.value;
    } else if (str_equal(field.name, STR(":method"))) {
        pseudo->method = field.value;
    } else if (str_equal(field.name, STR(":scheme"))) {
        pseudo->scheme = field.value;
    } else if (str_equal(field.name, STR(":path"))) {
        pseudo->path = field.value;
    } else {
        pseudo->authority = field.value;
    }
}

/* HTTP/2 may split Cookie into crumbs, and HTTP/1 allows only one (RFC 9113, section 8.2.3). */
static struct str join_cookies(struct draft *draft, struct str first, struct str rest)
{
    struct str joined = keep(draft, first);
    while (rest.len > 0) {
        struct field field = take_record(&rest);
        if (str_equal(field.name, STR("cookie")) && field.value.len > 0) {
            joined.len += keep(draft, joined.len > 0 ? STR("; ") : STR("")).len;
            joined.len += keep(draft, field.value).len;
        }
    }
    return joined;
}

static void read_fields(struct draft *draft, struct str rest)
{
    while (rest.len > 0) {
        struct field field = take_record(&rest);
        if (field.name.ptr[0] == ':') {
            note_pseudo(&draft->pseudo, field);
            continue;
        }
        enum field_id id = field_id_for(field.name);
        draft->announces_trailers |= str_equal(field.name, STR("trailer"));
        if (id != FIELD_COOKIE) {
            add_field(draft, id, field.name, field.value);
        } else if (!head_has(draft->head, FIELD_COOKIE)) {
            add_field(draft, id, STR("cookie"), join_cookies(draft, field.value, rest));
        }
    }
}

static struct h2_decoded begin(struct draft *draft, const struct h2_section *section)
{
    if (section->verdict == H2_TOO_LARGE) {
        return (struct h2_decoded){.verdict = H2_TOO_LARGE,
                                   .cause = "the head is larger than process.max_head"};
    }
    /*
     * The fields point into a copy of the records. Cookies and a URL are put together after it,
     * each from other records, whose lengths outweigh the separators. An added Host takes the place
     * that was counted for a pseudo-field.
     */
    struct str records = buffer_bytes(section->records);
    size_t fields_size = section->count * sizeof(struct field);
    struct head *head = section->verdict == H2_SOUND
                            ? recycle_alloc(sizeof *head + fields_size + 2 * records.len)
                            : NULL;
    if (!head) {
        return (struct h2_decoded){.verdict = H2_NO_MEMORY, .cause = "memory is short"};
    }
    *head = (struct head){
        .version = 20, .reason = STR(""), .body_length = BODY_NONE, .keep_alive = true};
    *draft = (struct draft){.head = head, .end = (char *)head->fields + fields_size};
    read_fields(draft, keep(draft, records));
    struct h2_decoded decoded = {.head = head, .declared = BODY_UNKNOWN};
    if (head_has(head, FIELD_CONTENT_LENGTH)) {
        str_to_count(head_value(head, FIELD_CONTENT_LENGTH), &decoded.declared);
    }
    return decoded;
}

static struct h2_decoded unless(const char *cause, struct h2_decoded decoded)
{
    if (cause) {
        free(decoded.head);
        return (struct h2_decoded){.verdict = H2_MALFORMED, .cause = cause};
    }
    return decoded;
}

/* HTTP/1 has trailers only after a body of unknown length, so where some are due it is hidden. */
static int64_t length_of_body(const struct draft *draft, int64_t declared)
{
    bool has_trailers = draft->announces_trailers || head_is_grpc(draft->head);
    return declared > 0 && !has_trailers ? declared : BODY_UNKNOWN;
}

static const char *read_authority(struct draft *draft)
{
    struct str authority = draft->pseudo.authority;
    struct str host = head_value(draft->head, FIELD_HOST);
    if (!head_has(draft->head, FIELD_HOST)) {
        host = authority;
        add_field(draft, FIELD_HOST, STR("host"), host);
    } else if (authority.len > 0 && !str_equal_nocase(host, authority)) {
        return "Host differs from :authority";
    }
    return h1_is_all(host, H1_HOST) ? NULL : ":authority is malformed";
}

static const char *read_target(struct draft *draft, bool absolute)
{
    struct head *head = draft->head;
    struct str path = draft->pseudo.path;
    bool is_path = str_starts_with(path, STR("/"));
    if ((!is_path && !str_equal(path, STR("*"))) || !h1_is_all(path, H1_TARGET)) {
        return ":path is malformed";
    }
    head->target = path;
    if (absolute && is_path) {
        head->target = keep(draft, draft->pseudo.scheme);
        head->target.len += keep(draft, STR("://")).len;
        head->target.len += keep(draft, head_value(head, FIELD_HOST)).len;
        head->target.len += keep(draft, path).len;
    }
    return NULL;
}

void h2_note_no_body(struct head *request)
{
    /* Many HTTP/1 servers answer 411 to these methods when they come with no length. */
    bool needs_length =
        head_has(request, FIELD_CONTENT_LENGTH) || str_equal(request->method, STR("POST")) ||
        str_equal(request->method, STR("PUT")) || str_equal(request->method, STR("PATCH"));
    request->body_length = needs_length ? 0 : BODY_NONE;
}

struct h2_decoded h2_decode_request(const struct h2_section *section, bool ended, bool absolute)
{
    struct draft draft;
    struct h2_decoded decoded = begin(&draft, section);
    struct head *head = decoded.head;
    if (!head) {
        return decoded;
    }
    head->method = draft.pseudo.method;
    const char *cause = read_authority(&draft);
    if (!cause && str_equal(head->method, STR("CONNECT"))) {
        head->target = head_value(head, FIELD_HOST);
        cause = decoded.declared > 0 ? "CONNECT cannot have a body" : NULL;
        decoded.declared = BODY_UNKNOWN;
        return unless(cause, decoded);
    }
    if (ended) {
        h2_note_no_body(head);
    } else {
        head->body_length = length_of_body(&draft, decoded.declared);
    }
    return unless(cause ? cause : read_target(&draft, absolute), decoded);
}

struct h2_decoded h2_decode_response(const struct h2_section *section, bool ended,
                                     bool answers_head)
{
    struct draft draft;
    struct h2_decoded decoded = begin(&draft, section);
    struct head *head = decoded.head;
    if (!head) {
        return decoded;
    }
    int64_t status = 0;
    if (!str_to_count(draft.pseudo.status, &status) || status < 100 || status == 101) {
        return unless(":status is malformed", decoded);
    }
    head->status = (int)status;
    if (answers_head || status < 200 || status == 204 || status == 304) {
        decoded.declared = BODY_UNKNOWN;
    } else {
        head->body_length = ended ? 0 : length_of_body(&draft, decoded.declared);
    }
    return decoded;
}

struct h2_decoded h2_decode_trailers(const struct h2_section *section)
{
    struct draft draft;
    return begin(&draft, section);
}
