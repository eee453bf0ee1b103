/* Services name their own credential fields, so most are known only by how the name ends. */
#include "http/credentials.h"

static bool ends_in(struct str name, struct str ending)
{
    return name.len >= ending.len &&
           str_equal_nocase(str_skip(name, name.len - ending.len), ending);
}

static bool is_credential(struct str name)
{
    static const struct str endings[] = {
        STR_INIT("key"),       STR_INIT("token"),      STR_INIT("secret"),
        STR_INIT("signature"), STR_INIT("credential"), STR_INIT("authorization"),
        STR_INIT("cookie"),    STR_INIT("dpop"),       STR_INIT("password"),
    };
    if (ends_in(name, STR("Idempotency-Key")) || str_equal_nocase(name, STR("Sec-WebSocket-Key"))) {
        return false;
    }
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (ends_in(name, endings[i])) {
            return true;
        }
    }
    /* Azure's signed URLs call it that. */
    return str_equal_nocase(name, STR("sig"));
}

void credentials_remove(struct head *request)
{
    size_t kept = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        if (is_credential(request->fields[i].name)) {
            request->present &= ~FIELD_BIT(request->fields[i].id);
        } else {
            request->fields[kept++] = request->fields[i];
        }
    }
    request->field_count = kept;
}

bool credentials_in_query(struct str target)
{
    str_cut(&target, '?');
    while (target.len > 0) {
        struct str parameter = str_cut(&target, '&');
        if (is_credential(str_cut(&parameter, '='))) {
            return true;
        }
    }
    return false;
}
