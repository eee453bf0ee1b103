/* The signature of Standard Webhooks: HMAC-SHA256 over "id.timestamp.body". */
#pragma once

#include "base/str.h"

#include <openssl/types.h>

enum {
    SIGNATURE_LENGTH = sizeof "v1," - 1 + 44
};

/* `secret` is in padded base64, less its whsec_. NULL when memory is short. */
EVP_MAC_CTX *signature_begin(struct str secret, struct str id, struct str timestamp);

/* Adds the next part of the body. */
bool signature_add(EVP_MAC_CTX *signature, struct str bytes);

/* Writes it, terminated, and frees it. Takes NULL, which fails. */
bool signature_end(EVP_MAC_CTX *signature, char text[SIGNATURE_LENGTH + 1]);
