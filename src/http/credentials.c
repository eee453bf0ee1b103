/* Services name their own credential fields, so most are known only by how the name ends. */
#include "http/credentials.h"

static bool is_credential(struct str name)
{
    static const struct str endings[] = {
        STR_INIT("key"),       STR_INIT("token"),      STR_INIT("secret"),
        STR_INIT("signature"), STR_INIT("credential"), STR_INIT("authorization"),
        STR_INIT("cookie"),    STR_INIT("dpop"),
    };
    for (size_t i = 0; i < COUNT_OF(endings); i++) {
        if (name.len >= endings[i].len &&
            str_equal_nocase(str_skip(name, name.len - endings[i].len), endings[i])) {
            return !str_equal_nocase(name, STR("Idempotency-Key"));
        }
    }
    return false;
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
