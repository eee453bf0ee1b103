/* A set of certificates, gathered from files and written out as PEM or for Java. */
#pragma once

#include "base/arena.h"
#include "base/list.h"
#include "base/table.h"

#include <openssl/x509.h>
#include <stdio.h>

struct bundle {
    struct list certificates;
    struct table by_content;
    struct table files; /* those that were read, by their real paths */
    struct arena arena;
    bool failed; /* memory was short at some call */
};

void bundle_init(struct bundle *bundle);
void bundle_fini(struct bundle *bundle);

void bundle_add(struct bundle *bundle, const X509 *certificate);

/*
 * A PEM file, or a directory of them under OpenSSL's hashed names. A key among the certificates
 * is passed over. NULL, or what cannot be read, adds nothing. Says whether it held a certificate.
 */
bool bundle_add_path(struct bundle *bundle, const char *path);
bool bundle_add_text(struct bundle *bundle, const char *pem);

/* A JKS file, or PKCS #12 with no password: the two forms of a JDK's cacerts. */
void bundle_add_keystore(struct bundle *bundle, const char *path);

/* Errors are left in `file`. */
void bundle_write_pem(const struct bundle *bundle, FILE *file);
void bundle_write_keystore(struct bundle *bundle, FILE *file);
