/* Edits are made once for each call, on a copy, so that a fallback still has the client's own. */
#include "call/fields.h"

#include "body/preview.h"
#include "policy/rule.h"

#include <stdlib.h>

static bool mentions(struct str text, struct str name)
{
    for (; text.len >= name.len; text = str_skip(text, 1)) {
        if (str_starts_with_nocase(text, name)) {
            return true;
        }
    }
    return false;
}

/* Each signing scheme lists the names of the fields that it covers: in a field, or in the query. */
static bool is_signed(const struct head *request, struct str name)
{
    bool found = mentions(request->target, name);
    for (size_t i = 0; !found && i < request->field_count; i++) {
        const struct field *field = &request->fields[i];
        found = (field->id == FIELD_AUTHORIZATION ||
                 str_starts_with_nocase(field->name, STR("Signature"))) &&
                mentions(field->value, name);
    }
    return found;
}

static bool is_readable(struct str element)
{
    return preview_reads_coding(str_trim(str_cut(&element, ';')));
}

static bool needs_fewer_codings(const struct head *request, const struct route *route)
{
    if (!route->reads_bodies) {
        return false;
    }
    struct elements codings = head_elements(request, FIELD_ACCEPT_ENCODING);
    for (struct str coding; elements_next(&codings, &coding);) {
        if (!is_readable(coding)) {
            return !is_signed(request, STR("accept-encoding"));
        }
    }
    return false;
}

/*
 * The answer to a TRACE would show the client a configured secret. A forward request is matched by
 * its host alone, and what lies outside the url may be another tenant's.
 */
static struct field_list headers_for(const struct request *request, const struct route *route)
{
    struct str path = request->path;
    bool none = route->headers.count == 0 || str_equal(request->head->method, STR("TRACE")) ||
                !(request->prefixed || route_strip_url(route, &path));
    return none ? (struct field_list){0} : route->headers;
}

bool fields_need_edits(const struct request *request, const struct route *route)
{
    return headers_for(request, route).count > 0 || needs_fewer_codings(request->head, route);
}

bool fields_fix_trace_context(const struct request *request, const struct route *route)
{
    const struct head *head = request->head;
    struct field_list headers = headers_for(request, route);
    for (size_t i = 0; i < headers.count; i++) {
        if (headers.items[i].id == FIELD_TRACEPARENT) {
            return true;
        }
    }
    return (head_has(head, FIELD_TRACEPARENT) && is_signed(head, STR("traceparent"))) ||
           (head_has(head, FIELD_TRACESTATE) && !head_has(head, FIELD_TRACEPARENT) &&
            is_signed(head, STR("tracestate")));
}

static size_t codings_size(const struct head *request)
{
    size_t size = sizeof "identity";
    struct elements codings = head_elements(request, FIELD_ACCEPT_ENCODING);
    for (struct str coding; elements_next(&codings, &coding);) {
        size += coding.len + 2;
    }
    return size;
}

static struct str readable_codings(const struct head *request, char *space)
{
    char *end = space;
    struct elements codings = head_elements(request, FIELD_ACCEPT_ENCODING);
    for (struct str coding; elements_next(&codings, &coding);) {
        if (is_readable(coding)) {
            end = str_put(str_put(end, end == space ? STR("") : STR(", ")), coding);
        }
    }
    return end == space ? STR("identity") : (struct str){space, (size_t)(end - space)};
}

struct head *fields_edit(const struct request *request, const struct route *route)
{
    const struct head *own = request->head;
    struct field_list headers = headers_for(request, route);
    size_t own_size = sizeof *own + own->field_count * sizeof(struct field);
    size_t full_size = own_size + headers.count * sizeof(struct field);
    struct head *head = malloc(full_size + codings_size(own));
    if (!head) {
        return NULL;
    }
    memcpy(head, own, own_size);
    if (needs_fewer_codings(own, route)) {
        struct str codings = readable_codings(own, (char *)head + full_size);
        head_set(head, field_make(FIELD_ACCEPT_ENCODING, codings));
    }
    for (size_t i = 0; i < headers.count; i++) {
        head_set(head, headers.items[i]);
    }
    return head;
}
