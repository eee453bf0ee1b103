/*
 * What a head's fields say about where its body ends and what becomes of the connection
 * (RFC 9112, sections 6 and 9). What two readers could take differently is refused, unless it is
 * in a response and the RFC says how to read it.
 */
#include "h1/framing.h"

#include "h1/syntax.h"

enum {
    /* The limit is low because each option costs a pass over the fields. */
    MAX_CONNECTION_OPTIONS = 128,
};

static void hide(struct head *head, struct str name)
{
    enum field_id id = field_id_for(name);
    if (FIELD_BIT(id) & FIELDS_HOP_BY_HOP) {
        return;
    }
    for (size_t i = 0; i < head->field_count; i++) {
        head->fields[i].hop_by_hop |= str_equal_nocase(head->fields[i].name, name);
    }
    /* Naming Host or Content-Length in Connection must not change the routing or the framing. */
    if (id != FIELD_HOST && id != FIELD_CONTENT_LENGTH) {
        head->present &= ~FIELD_BIT(id);
    }
}

/* An HTTP/1.0 proxy on the way passes keep-alive on without knowing it, and then would hang. */
static bool asks_proxy_to_close(const struct head *request)
{
    if (request->version == 10) {
        return request->target.ptr[0] != '/';
    }
    return head_has(request, FIELD_PROXY_CONNECTION) &&
           head_lists(request, FIELD_PROXY_CONNECTION, STR("close"));
}

static const char *read_connection(struct head *head, bool is_request)
{
    bool closes = is_request && asks_proxy_to_close(head);
    bool persists = head->version == 11;
    struct elements options = head_elements(head, FIELD_CONNECTION);
    int count = 0;
    for (struct str option; elements_next(&options, &option);) {
        if (++count > MAX_CONNECTION_OPTIONS) {
            return "Connection names more than 128 fields";
        }
        if (str_equal_nocase(option, STR("keep-alive"))) {
            persists = true;
        } else if (str_equal_nocase(option, STR("upgrade"))) {
            head->upgrade = head->version == 11 && head_has(head, FIELD_UPGRADE);
        } else {
            closes |= str_equal_nocase(option, STR("close"));
            hide(head, option);
        }
    }
    head->keep_alive = persists && !closes;
    return NULL;
}

typedef const char *read_item(struct head *head, struct str item);

/* Empty items are not skipped as in other lists: readers differ on what "chunked," means. */
static inline const char *read_list(struct head *head, struct str list, read_item *read)
{
    const char *end = list.ptr + list.len;
    for (;;) {
        struct str item = str_cut(&list, ',');
        const char *cause = read(head, str_trim(item));
        if (cause || item.ptr + item.len == end) {
            return cause;
        }
    }
}

static inline const char *read_lists(struct head *head, enum field_id id, read_item *read)
{
    const struct field *end = head->fields + (head_has(head, id) ? head->field_count : 0);
    for (const struct field *field = head->fields; field < end; field++) {
        const char *cause = field->id == id ? read_list(head, field->value, read) : NULL;
        if (cause) {
            return cause;
        }
    }
    return NULL;
}

/* A list of equal numbers is one field repeated and then joined. */
static const char *read_length(struct head *head, struct str digits)
{
    int64_t length = 0;
    if (!str_to_count(digits, &length)) {
        return "Content-Length is not a number";
    }
    if (head->body_length != BODY_NONE && head->body_length != length) {
        return "Content-Length has differing values";
    }
    head->body_length = length;
    return NULL;
}

/* `codings` is one slice of the head. Returns false if it would have to span two fields. */
static bool add_coding(struct head *head, struct str coding)
{
    const char *start = head->codings.len > 0 ? head->codings.ptr : coding.ptr;
    const char *old_end = start + head->codings.len;
    head->codings = (struct str){start, (size_t)(coding.ptr + coding.len - start)};
    return h1_is_all((struct str){old_end, (size_t)(coding.ptr - old_end)}, H1_TEXT);
}

static bool is_compression(struct str coding)
{
    static const struct str registered[] = {STR_INIT("gzip"), STR_INIT("x-gzip"),
                                            STR_INIT("deflate"), STR_INIT("compress"),
                                            STR_INIT("x-compress")};
    for (size_t i = 0; i < COUNT_OF(registered); i++) {
        if (str_equal_nocase(coding, registered[i])) {
            return true;
        }
    }
    return false;
}

/* Old servers say this of a body that ends when the connection does. */
static bool is_identity(struct str coding)
{
    return str_equal_nocase(coding, STR("identity"));
}

static const char *read_coding(struct head *head, struct str coding)
{
    if (head->chunked || is_identity(head->codings)) {
        return "Transfer-Encoding goes on after chunked or identity";
    }
    if (str_equal_nocase(coding, STR("chunked"))) {
        head->chunked = true;
        return NULL;
    }
    if (!is_compression(coding) && !(is_identity(coding) && head->codings.len == 0)) {
        return "a transfer coding is unknown";
    }
    return add_coding(head, coding) ? NULL : "transfer codings are spread over several fields";
}

/* A server this confused may send more than its framing says, so its connection is not reused. */
static void distrust_length(struct head *response)
{
    response->present &= ~FIELD_BIT(FIELD_CONTENT_LENGTH);
    response->keep_alive = false;
}

static const char *read_body_length(struct head *head, bool is_request)
{
    if (!head_has(head, FIELD_TRANSFER_ENCODING)) {
        return read_lists(head, FIELD_CONTENT_LENGTH, read_length);
    }
    if (head->version == 10) {
        return "HTTP/1.0 has no Transfer-Encoding";
    }
    head->body_length = BODY_UNKNOWN;
    const char *cause = read_lists(head, FIELD_TRANSFER_ENCODING, read_coding);
    if (is_identity(head->codings)) {
        head->codings.len = 0;
    }
    if (!cause && head_has(head, FIELD_CONTENT_LENGTH)) {
        if (is_request || !head->chunked) {
            return "both Content-Length and Transfer-Encoding are present";
        }
        distrust_length(head);
    }
    if (!cause && is_request && !head->chunked) {
        return "Transfer-Encoding does not end with chunked";
    }
    return cause;
}

static const char *check_host(const struct head *head)
{
    bool seen = false;
    for (size_t i = 0; i < head->field_count; i++) {
        if (head->fields[i].id == FIELD_HOST) {
            if (seen || !h1_is_all(head->fields[i].value, H1_HOST)) {
                return "Host is repeated or malformed";
            }
            seen = true;
        }
    }
    return seen || head->version == 10 ? NULL : "Host is missing";
}

const char *h1_frame_request(struct head *head)
{
    const char *cause = read_body_length(head, true);
    if (!cause && str_equal(head->method, STR("CONNECT"))) {
        if (head->body_length != BODY_NONE && head->body_length != 0) {
            return "CONNECT cannot have a body";
        }
        head->body_length = BODY_NONE;
    }
    cause = cause ? cause : check_host(head);
    return cause ? cause : read_connection(head, true);
}

/* The framing fields of these responses describe a body that is not sent. */
static const char *frame_without_body(struct head *head)
{
    const char *cause = read_lists(head, FIELD_CONTENT_LENGTH, read_length);
    bool is_coded = head_has(head, FIELD_TRANSFER_ENCODING);
    bool forbidden = head->status < 200 || head->status == 204 ? is_coded || head->body_length > 0
                                                               : is_coded && head->body_length >= 0;
    if (forbidden) {
        distrust_length(head);
    }
    head->body_length = BODY_NONE;
    return cause;
}

const char *h1_frame_response(struct head *head, bool answers_head)
{
    const char *cause = read_connection(head, false);
    if (cause) {
        return cause;
    }
    if (answers_head || head->status < 200 || head->status == 204 || head->status == 304) {
        return frame_without_body(head);
    }
    cause = read_body_length(head, false);
    if (head->body_length < 0 && !head->chunked) {
        head->body_length = BODY_UNKNOWN;
        head->keep_alive = false;
    }
    return cause;
}
