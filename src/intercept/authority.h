/* The certificate authority that signs for intercepted hosts. Any thread may use one. */
#pragma once

#include "config/host_rules.h"

#include <openssl/x509.h>
#include <stdio.h>

/* All zeros is none. */
struct authority {
    X509 *certificate;
    STACK_OF(X509) * chain; /* what follows a leaf in a handshake; empty for a root */
    EVP_PKEY *key;
};

/*
 * Each of these two leaves the process unable to write a core file, and needs authority_fini even
 * after a failure. With `limits`, a new one can sign only for the hosts that they match.
 */
bool authority_create(struct authority *authority, const struct host_rules *limits,
                      struct error *error);
bool authority_load(struct authority *authority, const char *cert_file, const char *key_file,
                    struct error *error);

/* `copy` shares the certificate and the key. False when memory is short. */
bool authority_share(struct authority *copy, const struct authority *authority);
void authority_fini(struct authority *authority);

/* In PEM. */
bool authority_write_certificate(const struct authority *authority, FILE *out);
bool authority_write_key(const struct authority *authority, FILE *out);

enum {
    AUTHORITY_LEAF_DAYS = 30
};

/* A key for an authority or for leaves. NULL when memory is short. */
EVP_PKEY *authority_new_key(void);

/* A server's certificate for a name or an IP address, and for `key`. NULL when memory is short. */
X509 *authority_sign(const struct authority *authority, const char *host, EVP_PKEY *key);
