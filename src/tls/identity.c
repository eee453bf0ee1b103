/* Loads the certificate and key of a client, of a listener or of a certificate authority. */
#include "tls/identity.h"

#include <openssl/err.h>
#include <string.h>
#include <sys/prctl.h>

/* OpenSSL's words for a file of the wrong kind ("no start line", "unsupported") need `problem`. */
bool tls_fail_file(struct error *error, const char *section, const char *key, const char *path,
                   const char *problem)
{
    unsigned long code = ERR_peek_error();
    if (ERR_SYSTEM_ERROR(code)) {
        return error_set(error, "%s.%s %s: %s", section, key, path, strerror(ERR_GET_REASON(code)));
    }
    const char *reason = ERR_reason_error_string(code);
    if (!reason) {
        return error_set(error, "%s.%s %s: %s", section, key, path, problem);
    }
    return error_set(error, "%s.%s %s: %s (%s)", section, key, path, problem, reason);
}

/* Without this, OpenSSL would prompt on the terminal. */
/* NOLINTNEXTLINE(readability-non-const-parameter): OpenSSL sets the signature */
static int on_password(char *password, int size, int writing, void *asked)
{
    (void)password;
    (void)size;
    (void)writing;
    if (asked) {
        *(bool *)asked = true;
    }
    return -1;
}

static bool load_key(SSL_CTX *ssl_ctx, const char *section, const char *path, struct error *error)
{
    bool encrypted = false;
    SSL_CTX_set_default_passwd_cb_userdata(ssl_ctx, &encrypted);
    bool loaded = SSL_CTX_use_PrivateKey_file(ssl_ctx, path, SSL_FILETYPE_PEM);
    SSL_CTX_set_default_passwd_cb_userdata(ssl_ctx, NULL);
    if (encrypted) {
        return error_set(error, "%s.key_file %s: the key is encrypted; remove its passphrase",
                         section, path);
    }
    return loaded || tls_fail_file(error, section, "key_file", path, "not a PEM private key");
}

/* The key goes first: loaded second, a mismatch would look like an unreadable key. */
bool tls_load_identity(SSL_CTX *ssl_ctx, const char *section, const char *cert_file,
                       const char *key_file, struct error *error)
{
    SSL_CTX_set_default_passwd_cb(ssl_ctx, on_password);
    if (!load_key(ssl_ctx, section, key_file, error)) {
        return false;
    }
    if (!SSL_CTX_use_certificate_chain_file(ssl_ctx, cert_file)) {
        return tls_fail_file(error, section, "cert_file", cert_file,
                             "not a usable PEM certificate");
    }
    return SSL_CTX_check_private_key(ssl_ctx) ||
           error_set(error, "%s.key_file %s: does not match the certificate in %s", section,
                     key_file, cert_file);
}

void tls_hide_memory(void)
{
    prctl(PR_SET_DUMPABLE, 0);
}
