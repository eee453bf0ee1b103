/* The head of a request or response, or a trailer section, whatever the wire version. */
#pragma once

#include "base/str.h"

/* The fields that retryd reads or writes. At most 64, so that a set of them is one word. */
enum field_id {
    FIELD_OTHER,
    FIELD_ACCEPT_ENCODING,
    FIELD_API_KEY,
    FIELD_AUTHORIZATION,
    FIELD_CONNECTION,
    FIELD_CONTENT_ENCODING,
    FIELD_CONTENT_LENGTH,
    FIELD_CONTENT_RANGE,
    FIELD_CONTENT_TYPE,
    FIELD_COOKIE,
    FIELD_DATE,
    FIELD_DPOP,
    FIELD_ETAG,
    FIELD_EXPECT,
    FIELD_GRPC_MESSAGE,
    FIELD_GRPC_PREVIOUS_RPC_ATTEMPTS,
    FIELD_GRPC_RETRY_PUSHBACK_MS,
    FIELD_GRPC_STATUS,
    FIELD_GRPC_TIMEOUT,
    FIELD_HOST,
    FIELD_HTTP2_SETTINGS,
    FIELD_IDEMPOTENCY_KEY,
    FIELD_IDEMPOTENT_REPLAYED,
    FIELD_IF_MATCH,
    FIELD_IF_MODIFIED_SINCE,
    FIELD_IF_NONE_MATCH,
    FIELD_IF_RANGE,
    FIELD_IF_UNMODIFIED_SINCE,
    FIELD_KEEP_ALIVE,
    FIELD_LAST_MODIFIED,
    FIELD_LOCATION,
    FIELD_MAX_FORWARDS,
    FIELD_PREFER,
    FIELD_PREFERENCE_APPLIED,
    FIELD_PROXY_AUTHENTICATE,
    FIELD_PROXY_AUTHORIZATION,
    FIELD_PROXY_CONNECTION,
    FIELD_PROXY_STATUS,
    FIELD_RANGE,
    FIELD_RETRY_AFTER,
    FIELD_RETRY_AFTER_MS,
    FIELD_RETRYD_ATTEMPTS,
    FIELD_RETRYD_DELIVERY,
    FIELD_RETRYD_FAULT,
    FIELD_RETRYD_IN_DOUBT,
    FIELD_RETRYD_ORDER,
    FIELD_RETRYD_REQUEST_ID,
    FIELD_RETRYD_RETRY,
    FIELD_RETRYD_STOP,
    FIELD_RETRYD_TIMEOUT_MS,
    FIELD_RETRYD_UPSTREAM,
    FIELD_STRIPE_SHOULD_RETRY,
    FIELD_TE,
    FIELD_TRACEPARENT,
    FIELD_TRACESTATE,
    FIELD_TRANSFER_ENCODING,
    FIELD_UPGRADE,
    FIELD_VIA,
    FIELD_WEBHOOK_ID,
    FIELD_WEBHOOK_SIGNATURE,
    FIELD_WEBHOOK_TIMESTAMP,
    FIELD_X_API_KEY,
    FIELD_X_FORWARDED_FOR,
    FIELD_X_SHOULD_RETRY,
    FIELD_ID_COUNT,
};

#define FIELD_BIT(id) (UINT64_C(1) << (id))

/* The fields that concern one connection, whether or not Connection names them. */
#define FIELDS_HOP_BY_HOP                                                                          \
    (FIELD_BIT(FIELD_CONNECTION) | FIELD_BIT(FIELD_HTTP2_SETTINGS) | FIELD_BIT(FIELD_KEEP_ALIVE) | \
     FIELD_BIT(FIELD_PROXY_AUTHENTICATE) | FIELD_BIT(FIELD_PROXY_AUTHORIZATION) |                  \
     FIELD_BIT(FIELD_PROXY_CONNECTION) | FIELD_BIT(FIELD_TE) |                                     \
     FIELD_BIT(FIELD_TRANSFER_ENCODING) | FIELD_BIT(FIELD_UPGRADE))

/* What a reader that merged trailers into the head could frame or route by. */
#define FIELDS_NOT_TRAILERS                                                                    \
    (FIELD_BIT(FIELD_CONTENT_LENGTH) | FIELD_BIT(FIELD_HOST) | FIELD_BIT(FIELD_MAX_FORWARDS) | \
     FIELD_BIT(FIELD_X_FORWARDED_FOR))

/* Values of `body_length` that are not a length. */
enum {
    BODY_NONE = -1,    /* no body and no framing: a plain GET, a 304, the answer to a HEAD */
    BODY_UNKNOWN = -2, /* a body whose length shows only at its end */
};

struct field {
    struct str name, value;
    enum field_id id;
    bool hop_by_hop; /* by definition, or because Connection names it; never passed on */
};

struct field_list {
    struct field *items;
    size_t count;
};

/* A start line and its fields. One allocation holds them and their text; free() releases it. */
struct head {
    struct str method, target; /* of a request */
    struct str reason;         /* of a response */
    int status;
    uint8_t version; /* 10, 11 or 20 */
    bool chunked;    /* with BODY_UNKNOWN: otherwise the body ends when the connection does */
    bool keep_alive; /* the sender lets the connection carry another message */
    bool upgrade;    /* HTTP/1.1 with an Upgrade field that Connection names */
    int64_t body_length;
    struct str codings; /* transfer codings other than chunked, which stay on the body */
    uint64_t present;   /* FIELD_BIT of each known field, less those that Connection hides */
    size_t field_count;
    struct field fields[];
};

/* A head to send: a received one's end-to-end fields, less some and plus some. All borrowed. */
struct outgoing {
    const struct head *source; /* NULL when retryd itself speaks */
    struct str method;
    struct str target[3]; /* sent back to back */
    struct str authority;
    int status;
    struct str reason;
    int64_t body_length;
    bool upgrade;     /* pass the source's Upgrade on */
    bool last;        /* the connection carries nothing after this message */
    uint64_t dropped; /* FIELD_BIT of each source field to leave out */
    const struct field *added;
    size_t added_count;
};

enum field_id field_id_for(struct str name);

/* A known field, with its name as usually written. */
struct field field_make(enum field_id id, struct str value);

/* A known field's name as HTTP/2 writes it. */
struct str field_lower_name(enum field_id id);

static inline bool head_has(const struct head *head, enum field_id id)
{
    return (head->present & FIELD_BIT(id)) != 0;
}

/* The head has room for one more field. */
static inline void head_append(struct head *head, struct field field)
{
    head->fields[head->field_count++] = field;
    head->present |= FIELD_BIT(field.id) & ~FIELD_BIT(FIELD_OTHER);
}

/* Puts `field` in place of all that have its name. With an empty value it only removes them. */
void head_set(struct head *head, struct field field);

/* The first such field's value; empty, with a NULL pointer, when there is none. */
struct str head_value(const struct head *head, enum field_id id);

/* Whether any such field lists `token` among its comma-separated elements, in any case. */
bool head_lists(const struct head *head, enum field_id id, struct str token);

/*
 * The Content-Length that a response with BODY_NONE passes on: that of the body which a HEAD or a
 * 304 stands for, once however often the source gave it. Empty when there is none.
 */
struct str outgoing_absent_length(const struct outgoing *response);

/* A cursor over the non-empty, comma-separated elements of every field with one id. */
struct elements {
    const struct field *next, *end;
    enum field_id id;
    struct str rest;
};

static inline struct elements head_elements(const struct head *head, enum field_id id)
{
    const struct field *end = head->fields + head->field_count;
    return (struct elements){.next = head_has(head, id) ? head->fields : end, .end = end, .id = id};
}

static inline bool elements_next(struct elements *elements, struct str *element)
{
    for (;;) {
        while (elements->rest.len > 0) {
            *element = str_trim(str_cut(&elements->rest, ','));
            if (element->len > 0) {
                return true;
            }
        }
        const struct field *field = elements->next;
        while (field < elements->end && field->id != elements->id) {
            field++;
        }
        if (field == elements->end) {
            return false;
        }
        elements->next = field + 1;
        elements->rest = field->value;
    }
}
