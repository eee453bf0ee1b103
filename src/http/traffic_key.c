/*
 * Sorts requests into routes and callers, so that one's failures and rate limits leave the others
 * alone. Both keys are worked out for every request, in place.
 */
#include "http/traffic_key.h"

#include "base/hash.h"
#include "http/params.h"
#include "http/segment.h"

enum {
    ROUTE_SEGMENTS = 3,
};

/* The schemes of Authorization that sign each request, and where each puts its key id. */
static const struct signature {
    struct str scheme;
    struct str params[2]; /* those that hold it; with none, it comes straight after the scheme */
    char end;             /* what follows it there, if anything does */
} signatures[] = {
    {STR_INIT("AWS4-HMAC-SHA256"), {STR_INIT("Credential")}, '/'},
    {STR_INIT("AWS4-ECDSA-P256-SHA256"), {STR_INIT("Credential")}, '/'},
    {STR_INIT("AWS"), .end = ':'},
    {STR_INIT("SharedKey"), .end = ':'},
    {STR_INIT("SharedKeyLite"), .end = ':'},
    {STR_INIT("OAuth"), .params = {STR_INIT("oauth_consumer_key"), STR_INIT("oauth_token")}},
    {STR_INIT("Digest"), .params = {STR_INIT("username"), STR_INIT("username*")}},
    {STR_INIT("Signature"), .params = {STR_INIT("keyId")}},
    {STR_INIT("Hawk"), .params = {STR_INIT("id")}},
};

uint64_t traffic_path_key(struct str target)
{
    struct str path = str_cut(&target, '?');
    bool whole_url = str_cut(&path, '/').len > 0;
    if (whole_url) {
        str_cut(&path, '/');
        str_cut(&path, '/');
    }
    uint64_t key = 0;
    for (int i = 0; i < ROUTE_SEGMENTS && path.len > 0; i++) {
        struct str segment = str_cut(&path, '/');
        if (segment.len > 0 && !segment_is_id(segment)) {
            key = hash_bytes(key, segment);
        }
    }
    return key;
}

static const struct signature *signature_for(struct str scheme)
{
    for (size_t i = 0; i < COUNT_OF(signatures); i++) {
        if (scheme.len == signatures[i].scheme.len &&
            str_equal_nocase(scheme, signatures[i].scheme)) {
            return &signatures[i];
        }
    }
    return NULL;
}

/* False when the value is no signature with a key id. */
static bool find_key_id(struct str value, struct str id[2])
{
    const struct signature *signature = signature_for(str_cut(&value, ' '));
    if (!signature) {
        return false;
    }
    const struct str *params = signature->params;
    struct str first = params[0].len > 0 ? params_find(value, ',', params[0]) : str_trim(value);
    id[1] = params[1].len > 0 ? params_find(value, ',', params[1]) : STR("");
    /* Some services put a plain token after "OAuth". */
    bool found = first.len > 0 || id[1].len > 0;
    id[0] = str_cut(&first, signature->end);
    return found;
}

static uint64_t hash_authorization(uint64_t seed, struct str value)
{
    struct str id[2];
    return find_key_id(value, id) ? hash_bytes(hash_bytes(seed, id[0]), id[1])
                                  : hash_bytes(seed, value);
}

bool traffic_caller_parts(const struct head *request, struct str parts[CALLER_PARTS])
{
    parts[0] = head_value(request, FIELD_X_API_KEY);
    parts[1] = head_value(request, FIELD_API_KEY);
    parts[2] = head_value(request, FIELD_AUTHORIZATION);
    bool any = parts[0].len > 0 || parts[1].len > 0 || parts[2].len > 0;
    if (find_key_id(parts[2], &parts[3])) {
        parts[2] = STR("");
    } else {
        parts[3] = parts[4] = STR("");
    }
    return any;
}

uint64_t traffic_caller_key(const struct head *request)
{
    static const enum field_id credentials[] = {FIELD_AUTHORIZATION, FIELD_X_API_KEY,
                                                FIELD_API_KEY};
    uint64_t key = 0;
    for (size_t i = 0; i < COUNT_OF(credentials); i++) {
        struct str value = head_value(request, credentials[i]);
        if (value.len > 0) {
            uint64_t seed = hash_salt() ^ key;
            key = credentials[i] == FIELD_AUTHORIZATION ? hash_authorization(seed, value)
                                                        : hash_bytes(seed, value);
            key += key == 0; /* 0 is kept for no credential */
        }
    }
    return key;
}
