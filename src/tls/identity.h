/* Reads certificates and private keys from PEM files, with errors that name the option. */
#pragma once

#include "base/error.h"

#include <openssl/ssl.h>

/* Loads a chain and its key. `section` is the key that the two options stand under. */
bool tls_load_identity(SSL_CTX *ssl_ctx, const char *section, const char *cert_file,
                       const char *key_file, struct error *error);

/* Says what is wrong with the file that OpenSSL has just failed to read. Always false. */
bool tls_fail_file(struct error *error, const char *section, const char *key, const char *path,
                   const char *problem);

/* From here on the process writes no core file, and other processes cannot read its memory. */
void tls_hide_memory(void);
