/* The known fields, and looking fields up in a head. */
#include "http/head.h"

_Static_assert(FIELD_ID_COUNT <= 64, "a set of fields is one word");

static const struct str names[FIELD_ID_COUNT] = {
    [FIELD_AUTHORIZATION] = STR_INIT("Authorization"),
    [FIELD_CONNECTION] = STR_INIT("Connection"),
    [FIELD_CONTENT_ENCODING] = STR_INIT("Content-Encoding"),
    [FIELD_CONTENT_LENGTH] = STR_INIT("Content-Length"),
    [FIELD_CONTENT_RANGE] = STR_INIT("Content-Range"),
    [FIELD_CONTENT_TYPE] = STR_INIT("Content-Type"),
    [FIELD_COOKIE] = STR_INIT("Cookie"),
    [FIELD_DATE] = STR_INIT("Date"),
    [FIELD_ETAG] = STR_INIT("ETag"),
    [FIELD_EXPECT] = STR_INIT("Expect"),
    [FIELD_HOST] = STR_INIT("Host"),
    [FIELD_HTTP2_SETTINGS] = STR_INIT("HTTP2-Settings"),
    [FIELD_IDEMPOTENCY_KEY] = STR_INIT("Idempotency-Key"),
    [FIELD_IF_MATCH] = STR_INIT("If-Match"),
    [FIELD_IF_MODIFIED_SINCE] = STR_INIT("If-Modified-Since"),
    [FIELD_IF_NONE_MATCH] = STR_INIT("If-None-Match"),
    [FIELD_IF_RANGE] = STR_INIT("If-Range"),
    [FIELD_IF_UNMODIFIED_SINCE] = STR_INIT("If-Unmodified-Since"),
    [FIELD_KEEP_ALIVE] = STR_INIT("Keep-Alive"),
    [FIELD_MAX_FORWARDS] = STR_INIT("Max-Forwards"),
    [FIELD_PROXY_AUTHENTICATE] = STR_INIT("Proxy-Authenticate"),
    [FIELD_PROXY_AUTHORIZATION] = STR_INIT("Proxy-Authorization"),
    [FIELD_PROXY_CONNECTION] = STR_INIT("Proxy-Connection"),
    [FIELD_PROXY_STATUS] = STR_INIT("Proxy-Status"),
    [FIELD_RANGE] = STR_INIT("Range"),
    [FIELD_RETRY_AFTER] = STR_INIT("Retry-After"),
    [FIELD_RETRY_AFTER_MS] = STR_INIT("Retry-After-Ms"),
    [FIELD_RETRYD_ATTEMPTS] = STR_INIT("Retryd-Attempts"),
    [FIELD_RETRYD_IN_DOUBT] = STR_INIT("Retryd-In-Doubt"),
    [FIELD_RETRYD_RETRY] = STR_INIT("Retryd-Retry"),
    [FIELD_RETRYD_STOP] = STR_INIT("Retryd-Stop"),
    [FIELD_RETRYD_TIMEOUT_MS] = STR_INIT("Retryd-Timeout-Ms"),
    [FIELD_STRIPE_SHOULD_RETRY] = STR_INIT("Stripe-Should-Retry"),
    [FIELD_TE] = STR_INIT("TE"),
    [FIELD_TRANSFER_ENCODING] = STR_INIT("Transfer-Encoding"),
    [FIELD_UPGRADE] = STR_INIT("Upgrade"),
    [FIELD_VIA] = STR_INIT("Via"),
    [FIELD_X_FORWARDED_FOR] = STR_INIT("X-Forwarded-For"),
    [FIELD_X_SHOULD_RETRY] = STR_INIT("X-Should-Retry"),
};

/* Each row ends with FIELD_OTHER. A unit test holds this table to the one above. */
static const uint8_t ids_by_length[][6] = {
    [2] = {FIELD_TE},
    [3] = {FIELD_VIA},
    [4] = {FIELD_HOST, FIELD_DATE, FIELD_ETAG},
    [5] = {FIELD_RANGE},
    [6] = {FIELD_COOKIE, FIELD_EXPECT},
    [7] = {FIELD_UPGRADE},
    [8] = {FIELD_IF_MATCH, FIELD_IF_RANGE},
    [10] = {FIELD_CONNECTION, FIELD_KEEP_ALIVE},
    [11] = {FIELD_RETRY_AFTER, FIELD_RETRYD_STOP},
    [12] = {FIELD_CONTENT_TYPE, FIELD_MAX_FORWARDS, FIELD_PROXY_STATUS, FIELD_RETRYD_RETRY},
    [13] = {FIELD_AUTHORIZATION, FIELD_CONTENT_RANGE, FIELD_IF_NONE_MATCH},
    [14] = {FIELD_CONTENT_LENGTH, FIELD_HTTP2_SETTINGS, FIELD_RETRY_AFTER_MS, FIELD_X_SHOULD_RETRY},
    [15] = {FIELD_IDEMPOTENCY_KEY, FIELD_RETRYD_ATTEMPTS, FIELD_RETRYD_IN_DOUBT,
            FIELD_X_FORWARDED_FOR},
    [16] = {FIELD_CONTENT_ENCODING, FIELD_PROXY_CONNECTION},
    [17] = {FIELD_TRANSFER_ENCODING, FIELD_IF_MODIFIED_SINCE, FIELD_RETRYD_TIMEOUT_MS},
    [18] = {FIELD_PROXY_AUTHENTICATE},
    [19] = {FIELD_IF_UNMODIFIED_SINCE, FIELD_PROXY_AUTHORIZATION, FIELD_STRIPE_SHOULD_RETRY},
};

enum field_id field_id_for(struct str name)
{
    if (name.len >= COUNT_OF(ids_by_length)) {
        return FIELD_OTHER;
    }
    for (const uint8_t *id = ids_by_length[name.len]; *id != FIELD_OTHER; id++) {
        /* The first letter, in either case, rules most candidates out without a call. */
        if (((name.ptr[0] ^ names[*id].ptr[0]) & ~0x20) == 0 &&
            str_equal_nocase(name, names[*id])) {
            return *id;
        }
    }
    return FIELD_OTHER;
}

struct field field_make(enum field_id id, struct str value)
{
    return (struct field){.name = names[id], .value = value, .id = id};
}

struct str head_value(const struct head *head, enum field_id id)
{
    for (size_t i = 0; head_has(head, id) && i < head->field_count; i++) {
        if (head->fields[i].id == id) {
            return head->fields[i].value;
        }
    }
    return (struct str){0};
}

bool head_lists(const struct head *head, enum field_id id, struct str token)
{
    struct elements elements = head_elements(head, id);
    for (struct str element; elements_next(&elements, &element);) {
        if (str_equal_nocase(element, token)) {
            return true;
        }
    }
    return false;
}

struct elements head_elements(const struct head *head, enum field_id id)
{
    const struct field *end = head->fields + head->field_count;
    return (struct elements){.next = head_has(head, id) ? head->fields : end, .end = end, .id = id};
}

bool elements_next(struct elements *elements, struct str *element)
{
    for (;;) {
        while (elements->rest.len > 0) {
            *element = str_trim(str_cut(&elements->rest, ','));
            if (element->len > 0) {
                return true;
            }
        }
        while (elements->next < elements->end && elements->next->id != elements->id) {
            elements->next++;
        }
        if (elements->next == elements->end) {
            return false;
        }
        elements->rest = elements->next++->value;
    }
}
