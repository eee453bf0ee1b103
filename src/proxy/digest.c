/* What is hashed here is part of the store's format: a change would forget every key. */
#include "proxy/digest.h"

#include "http/params.h"
#include "http/traffic_key.h"

#include <endian.h>
#include <openssl/err.h>
#include <openssl/evp.h>

void digest_begin(struct digest *digest)
{
    digest->context = EVP_MD_CTX_new();
    digest->failed = !digest->context || !EVP_DigestInit_ex(digest->context, EVP_sha256(), NULL);
}

void digest_add(struct digest *digest, struct str bytes)
{
    digest->failed = digest->failed || !EVP_DigestUpdate(digest->context, bytes.ptr, bytes.len);
}

void digest_add_part(struct digest *digest, struct str part)
{
    uint64_t length = htobe64(part.len);
    digest_add(digest, (struct str){(const char *)&length, sizeof length});
    digest_add(digest, part);
}

bool digest_add_caller(struct digest *digest, const struct head *request)
{
    struct str parts[CALLER_PARTS];
    bool known = traffic_caller_parts(request, parts);
    for (size_t i = 0; i < CALLER_PARTS; i++) {
        digest_add_part(digest, parts[i]);
    }
    return known;
}

bool digest_end(struct digest *digest, unsigned char sum[DIGEST_SIZE])
{
    bool done = !digest->failed && EVP_DigestFinal_ex(digest->context, sum, NULL);
    digest_fini(digest);
    if (!done) {
        /* This thread's TLS connections would take the error for theirs. */
        ERR_clear_error();
    }
    return done;
}

void digest_fini(struct digest *digest)
{
    EVP_MD_CTX_free(digest->context);
    digest->context = NULL;
}

struct str digest_key_of(const struct head *request)
{
    return params_unquote(head_value(request, FIELD_IDEMPOTENCY_KEY));
}

bool digest_keys_differ(const struct head *request)
{
    for (size_t i = 0; head_has(request, FIELD_IDEMPOTENCY_KEY) && i < request->field_count; i++) {
        const struct field *field = &request->fields[i];
        if (field->id == FIELD_IDEMPOTENCY_KEY &&
            !str_equal(params_unquote(field->value), digest_key_of(request))) {
            return true;
        }
    }
    return false;
}
