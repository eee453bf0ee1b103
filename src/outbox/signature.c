/* Signs with OpenSSL. */
#include "outbox/signature.h"

#include <openssl/core_names.h>
#include <openssl/evp.h>
#include <openssl/sha.h>

static EVP_MAC_CTX *new_hmac(const unsigned char *key, size_t size)
{
    char digest[] = "SHA256";
    OSSL_PARAM settings[] = {OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest, 0),
                             OSSL_PARAM_construct_end()};
    EVP_MAC *mac = EVP_MAC_fetch(NULL, "HMAC", NULL);
    EVP_MAC_CTX *hmac = mac ? EVP_MAC_CTX_new(mac) : NULL;
    EVP_MAC_free(mac);
    if (hmac && !EVP_MAC_init(hmac, key, size, settings)) {
        EVP_MAC_CTX_free(hmac);
        return NULL;
    }
    return hmac;
}

EVP_MAC_CTX *signature_begin(struct str secret, struct str id, struct str timestamp)
{
    unsigned char *key = OPENSSL_malloc(secret.len);
    int size = key ? EVP_DecodeBlock(key, (const unsigned char *)secret.ptr, (int)secret.len) : -1;
    /* OpenSSL counts the padding as bytes. */
    size -= str_ends_with(secret, STR("=")) + str_ends_with(secret, STR("=="));
    EVP_MAC_CTX *signature = size >= 0 ? new_hmac(key, (size_t)size) : NULL;
    OPENSSL_clear_free(key, secret.len);
    if (!signature_add(signature, id) || !signature_add(signature, STR(".")) ||
        !signature_add(signature, timestamp) || !signature_add(signature, STR("."))) {
        EVP_MAC_CTX_free(signature);
        return NULL;
    }
    return signature;
}

bool signature_add(EVP_MAC_CTX *signature, struct str bytes)
{
    return signature && EVP_MAC_update(signature, (const unsigned char *)bytes.ptr, bytes.len);
}

bool signature_end(EVP_MAC_CTX *signature, char text[SIGNATURE_LENGTH + 1])
{
    unsigned char mac[SHA256_DIGEST_LENGTH];
    size_t size = 0;
    bool done = signature && EVP_MAC_final(signature, mac, &size, sizeof mac);
    EVP_MAC_CTX_free(signature);
    return done && EVP_EncodeBlock((unsigned char *)str_put(text, STR("v1,")), mac, (int)size) > 0;
}
