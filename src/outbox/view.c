/* No query is shown, and hardly a field's value, since either may be a credential. */
#include "outbox/view.h"

#include "observe/escape.h"
#include "outbox/stored.h"

#include <ctype.h>
#include <stdlib.h>
#include <time.h>

static const char *const delivery_states[] = {
    [DELIVERY_PENDING] = "pending",
    [DELIVERY_DELIVERED] = "delivered",
    [DELIVERY_FAILED] = "failed",
};

static const char *const endpoint_states[] = {
    [ENDPOINT_UP] = "up",
    [ENDPOINT_DOWN] = "down",
    [ENDPOINT_DISABLED] = "disabled",
    [ENDPOINT_UNROUTED] = "unrouted",
};

json_t *view_text(struct str bytes)
{
    size_t size = 4 * bytes.len + 8;
    char *space = malloc(size);
    json_t *text = space ? json_string_nocheck(escape_bytes(bytes, space, size).ptr) : NULL;
    free(space);
    return text;
}

static json_t *text_or_null(struct str bytes)
{
    return bytes.len > 0 ? view_text(bytes) : json_null();
}

static json_t *time_or_null(int64_t wall_us)
{
    char text[sizeof "2000-01-01T00:00:00Z"];
    time_t seconds = wall_us / SECOND_US;
    struct tm parts;
    bool known = wall_us > 0 && gmtime_r(&seconds, &parts) &&
                 strftime(text, sizeof text, "%Y-%m-%dT%H:%M:%SZ", &parts) > 0;
    return known ? json_string(text) : json_null();
}

/* Any field may be some service's credential, so a value is shown only if it is known not to be. */
static bool may_show(struct str name)
{
    static const struct str harmless[] = {
        STR_INIT("Content-Encoding"), STR_INIT("Content-Type"), STR_INIT("Idempotency-Key"),
        STR_INIT("traceparent"),      STR_INIT("User-Agent"),
    };
    for (size_t i = 0; i < COUNT_OF(harmless); i++) {
        if (str_equal_nocase(name, harmless[i])) {
            return true;
        }
    }
    return false;
}

static json_t *fields_json(struct str lines)
{
    json_t *fields = json_array();
    while (fields && lines.len > 0) {
        struct field field = stored_take_field(&lines);
        json_t *item = json_pack("{so so}", "name", view_text(field.name), "value",
                                 may_show(field.name) ? view_text(field.value) : json_null());
        if (json_array_append_new(fields, item) != 0) {
            json_decref(fields);
            return NULL;
        }
    }
    return fields;
}

json_t *view_summary(const struct listed_delivery *delivery)
{
    char id[DELIVERY_ID_SIZE];
    delivery_id_format((struct delivery_id){.seq = delivery->seq, .nonce = delivery->nonce}, id);
    struct str url = delivery->url;
    json_t *status = delivery->last_status ? json_integer(delivery->last_status) : json_null();
    return json_pack("{ss ss so so sI so so}", "id", id, "state", delivery_states[delivery->state],
                     "method", view_text(delivery->method), "url", view_text(str_cut(&url, '?')),
                     "tries", (json_int_t)delivery->tries, "last_status", status, "next_try",
                     time_or_null(delivery->next_try_us));
}

static json_t *details_json(const struct listed_delivery *delivery)
{
    bool pending = delivery->state == DELIVERY_PENDING;
    json_t *endpoint =
        pending ? json_string(endpoint_states[delivery->endpoint_state]) : json_null();
    return json_pack("{so so so so so sI so}", "last_try", time_or_null(delivery->last_try_us),
                     "last_error", text_or_null(delivery->last_error), "accepted",
                     time_or_null(delivery->accepted_us), "upstream",
                     text_or_null(delivery->upstream), "endpoint_state", endpoint, "body_size",
                     (json_int_t)delivery->body_size, "headers", fields_json(delivery->fields));
}

json_t *view_delivery(const struct listed_delivery *delivery)
{
    json_t *item = view_summary(delivery);
    if (json_object_update_new(item, details_json(delivery)) != 0) {
        json_decref(item);
        return NULL;
    }
    return item;
}

json_t *view_endpoint(const struct listed_endpoint *endpoint)
{
    return json_pack(
        "{so so ss sI so so so}", "url", view_text(endpoint->url), "upstream",
        text_or_null(endpoint->upstream), "state", endpoint_states[endpoint->state], "pending",
        (json_int_t)endpoint->pending, "oldest", time_or_null(endpoint->oldest_us), "last_failure",
        time_or_null(endpoint->last_failure_us), "next_try", time_or_null(endpoint->next_try_us));
}

/* ---- Reading back what was shown ---- */

int view_find_state(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(delivery_states); i++) {
        if (strcmp(name, delivery_states[i]) == 0) {
            return (int)i;
        }
    }
    return LISTING_ANY_STATE;
}

struct str view_unescape(const char *text, char *space)
{
    size_t length = 0;
    while (*text) {
        if (strncmp(text, "\\x", 2) == 0 && isxdigit((unsigned char)text[2]) &&
            isxdigit((unsigned char)text[3])) {
            space[length++] = (char)strtol((char[]){text[2], text[3], '\0'}, NULL, 16);
            text += 4;
        } else {
            space[length++] = *text++;
        }
    }
    return (struct str){space, length};
}
