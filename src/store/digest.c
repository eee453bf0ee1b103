/* How parts are hashed is part of the store's format: a change would forget every key. */
#include "store/digest.h"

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
