/* The known fields, and looking fields up in a head. */
#include "http/head.h"

#include <ctype.h>

_Static_assert(FIELD_ID_COUNT <= 64, "a set of fields is one word");

enum {
    /* Of a known name. is_named compares no more. */
    MAX_NAME_LENGTH = 32
};

static const struct str names[FIELD_ID_COUNT] = {
    [FIELD_ACCEPT_ENCODING] = STR_INIT("Accept-Encoding"),
    [FIELD_API_KEY] = STR_INIT("Api-Key"),
    [FIELD_AUTHORIZATION] = STR_INIT("Authorization"),
    [FIELD_CONNECTION] = STR_INIT("Connection"),
    [FIELD_CONTENT_ENCODING] = STR_INIT("Content-Encoding"),
    [FIELD_CONTENT_LENGTH] = STR_INIT("Content-Length"),
    [FIELD_CONTENT_RANGE] = STR_INIT("Content-Range"),
    [FIELD_CONTENT_TYPE] = STR_INIT("Content-Type"),
    [FIELD_COOKIE] = STR_INIT("Cookie"),
    [FIELD_DATE] = STR_INIT("Date"),
    [FIELD_DPOP] = STR_INIT("DPoP"),
    [FIELD_ETAG] = STR_INIT("ETag"),
    [FIELD_EXPECT] = STR_INIT("Expect"),
    [FIELD_GRPC_MESSAGE] = STR_INIT("grpc-message"),
    [FIELD_GRPC_PREVIOUS_RPC_ATTEMPTS] = STR_INIT("grpc-previous-rpc-attempts"),
    [FIELD_GRPC_RETRY_PUSHBACK_MS] = STR_INIT("grpc-retry-pushback-ms"),
    [FIELD_GRPC_STATUS] = STR_INIT("grpc-status"),
    [FIELD_GRPC_TIMEOUT] = STR_INIT("grpc-timeout"),
    [FIELD_HOST] = STR_INIT("Host"),
    [FIELD_HTTP2_SETTINGS] = STR_INIT("HTTP2-Settings"),
    [FIELD_IDEMPOTENCY_KEY] = STR_INIT("Idempotency-Key"),
    [FIELD_IDEMPOTENT_REPLAYED] = STR_INIT("Idempotent-Replayed"),
    [FIELD_IF_MATCH] = STR_INIT("If-Match"),
    [FIELD_IF_MODIFIED_SINCE] = STR_INIT("If-Modified-Since"),
    [FIELD_IF_NONE_MATCH] = STR_INIT("If-None-Match"),
    [FIELD_IF_RANGE] = STR_INIT("If-Range"),
    [FIELD_IF_UNMODIFIED_SINCE] = STR_INIT("If-Unmodified-Since"),
    [FIELD_KEEP_ALIVE] = STR_INIT("Keep-Alive"),
    [FIELD_LAST_MODIFIED] = STR_INIT("Last-Modified"),
    [FIELD_LOCATION] = STR_INIT("Location"),
    [FIELD_MAX_FORWARDS] = STR_INIT("Max-Forwards"),
    [FIELD_PREFER] = STR_INIT("Prefer"),
    [FIELD_PREFERENCE_APPLIED] = STR_INIT("Preference-Applied"),
    [FIELD_PROXY_AUTHENTICATE] = STR_INIT("Proxy-Authenticate"),
    [FIELD_PROXY_AUTHORIZATION] = STR_INIT("Proxy-Authorization"),
    [FIELD_PROXY_CONNECTION] = STR_INIT("Proxy-Connection"),
    [FIELD_PROXY_STATUS] = STR_INIT("Proxy-Status"),
    [FIELD_RANGE] = STR_INIT("Range"),
    [FIELD_RETRY_AFTER] = STR_INIT("Retry-After"),
    [FIELD_RETRY_AFTER_MS] = STR_INIT("Retry-After-Ms"),
    [FIELD_RETRYD_ATTEMPTS] = STR_INIT("Retryd-Attempts"),
    [FIELD_RETRYD_DELIVERY] = STR_INIT("Retryd-Delivery"),
    [FIELD_RETRYD_FAULT] = STR_INIT("Retryd-Fault"),
    [FIELD_RETRYD_IN_DOUBT] = STR_INIT("Retryd-In-Doubt"),
    [FIELD_RETRYD_ORDER] = STR_INIT("Retryd-Order"),
    [FIELD_RETRYD_REQUEST_ID] = STR_INIT("Retryd-Request-Id"),
    [FIELD_RETRYD_RETRY] = STR_INIT("Retryd-Retry"),
    [FIELD_RETRYD_STOP] = STR_INIT("Retryd-Stop"),
    [FIELD_RETRYD_TIMEOUT_MS] = STR_INIT("Retryd-Timeout-Ms"),
    [FIELD_RETRYD_UPSTREAM] = STR_INIT("Retryd-Upstream"),
    [FIELD_STRIPE_SHOULD_RETRY] = STR_INIT("Stripe-Should-Retry"),
    [FIELD_TE] = STR_INIT("TE"),
    [FIELD_TRACEPARENT] = STR_INIT("traceparent"),
    [FIELD_TRACESTATE] = STR_INIT("tracestate"),
    [FIELD_TRANSFER_ENCODING] = STR_INIT("Transfer-Encoding"),
    [FIELD_UPGRADE] = STR_INIT("Upgrade"),
    [FIELD_VIA] = STR_INIT("Via"),
    [FIELD_WEBHOOK_ID] = STR_INIT("webhook-id"),
    [FIELD_WEBHOOK_SIGNATURE] = STR_INIT("webhook-signature"),
    [FIELD_WEBHOOK_TIMESTAMP] = STR_INIT("webhook-timestamp"),
    [FIELD_X_API_KEY] = STR_INIT("X-Api-Key"),
    [FIELD_X_FORWARDED_FOR] = STR_INIT("X-Forwarded-For"),
    [FIELD_X_SHOULD_RETRY] = STR_INIT("X-Should-Retry"),
};

/* An open-addressed table of the known names. Most of it is FIELD_OTHER, which ends a search. */
static uint8_t ids_by_place[UINT8_MAX + 1];

static char lower_names[FIELD_ID_COUNT][MAX_NAME_LENGTH + 1];

/* The low five bits of a letter are the same in either case. */
static uint8_t first_place(struct str name)
{
    return (uint8_t)((name.ptr[0] & 0x1f) + 5 * ((name.ptr[name.len - 1] & 0x1f) + name.len));
}

__attribute__((constructor)) static void index_names(void)
{
    for (int id = FIELD_OTHER + 1; id < FIELD_ID_COUNT; id++) {
        uint8_t place = first_place(names[id]);
        while (ids_by_place[place] != FIELD_OTHER) {
            place++;
        }
        ids_by_place[place] = (uint8_t)id;
        for (size_t i = 0; i < names[id].len; i++) {
            lower_names[id][i] = (char)tolower(names[id].ptr[i]);
        }
    }
}

/*
 * Compares up to eight bytes in any case. In a known name only letters have the bit 0x40, and the
 * bit below it is their case.
 */
static inline bool is_same_word(const char *text, const char *known, size_t size)
{
    uint64_t a = 0, b = 0;
    memcpy(&a, text, size);
    memcpy(&b, known, size);
    return ((a ^ b) & ~((b & 0x4040404040404040U) >> 1)) == 0;
}

static inline bool has_same_ends(size_t size, struct str name, const char *known)
{
    size_t last = name.len - size;
    return is_same_word(name.ptr + last, known + last, size) && is_same_word(name.ptr, known, size);
}

/* `known` is as long as `name`, 2 to 32 bytes. This runs on every field, so it makes no calls. */
static inline bool is_named(struct str name, const char *known)
{
    if (name.len < 8) {
        return name.len >= 4 ? has_same_ends(4, name, known) : has_same_ends(2, name, known);
    }
    return has_same_ends(8, name, known) &&
           (name.len <= 16 || is_same_word(name.ptr + 8, known + 8, 8)) &&
           (name.len <= 24 || is_same_word(name.ptr + 16, known + 16, 8));
}

inline enum field_id field_id_for(struct str name)
{
    if (name.len == 0) {
        return FIELD_OTHER;
    }
    for (uint8_t place = first_place(name);; place++) {
        enum field_id id = ids_by_place[place];
        if (id == FIELD_OTHER || (name.len == names[id].len && is_named(name, names[id].ptr))) {
            return id;
        }
    }
}

struct field field_make(enum field_id id, struct str value)
{
    return (struct field){.name = names[id], .value = value, .id = id};
}

struct str field_lower_name(enum field_id id)
{
    return (struct str){lower_names[id], names[id].len};
}

void head_set(struct head *head, struct field field)
{
    size_t kept = 0;
    for (size_t i = 0; i < head->field_count; i++) {
        if (!str_equal_nocase(head->fields[i].name, field.name)) {
            head->fields[kept++] = head->fields[i];
        }
    }
    head->field_count = kept;
    head->present &= ~FIELD_BIT(field.id);
    if (field.value.len > 0) {
        head_append(head, field);
    }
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

struct str outgoing_absent_length(const struct outgoing *response)
{
    if (!response->source || (response->dropped & FIELD_BIT(FIELD_CONTENT_LENGTH))) {
        return STR("");
    }
    struct elements lengths = head_elements(response->source, FIELD_CONTENT_LENGTH);
    struct str length;
    return elements_next(&lengths, &length) ? length : STR("");
}
