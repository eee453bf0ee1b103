/* What is hashed here is part of the store's format: a change would forget every key. */
#include "proxy/idempotency.h"

#include "http/params.h"
#include "http/traffic_key.h"

struct str idempotency_key_of(const struct head *request)
{
    return params_unquote(head_value(request, FIELD_IDEMPOTENCY_KEY));
}

bool idempotency_keys_differ(const struct head *request)
{
    for (size_t i = 0; head_has(request, FIELD_IDEMPOTENCY_KEY) && i < request->field_count; i++) {
        const struct field *field = &request->fields[i];
        if (field->id == FIELD_IDEMPOTENCY_KEY &&
            !str_equal(params_unquote(field->value), idempotency_key_of(request))) {
            return true;
        }
    }
    return false;
}

bool idempotency_add_caller(struct digest *digest, const struct head *request)
{
    struct str parts[CALLER_PARTS];
    bool known = traffic_caller_parts(request, parts);
    for (size_t i = 0; i < CALLER_PARTS; i++) {
        digest_add_part(digest, parts[i]);
    }
    return known;
}

void idempotency_add_target(struct digest *digest, const struct request *request,
                            const struct route *route)
{
    struct str path = request->path;
    bool within_url = request->prefixed || route_strip_url(route, &path);
    digest_add_part(digest, within_url ? STR("url") : STR(""));
    digest_add_part(digest, path);
    /* The name of an unlisted host's upstream says all that its Host could. */
    digest_add_part(digest, route->upstream && route->preserve_host ? request->authority : STR(""));
}
