/*
 * Tells whether a reload has changed what a TLS context trusts or presents. It hashes the
 * certificates as they were loaded, since their files may have changed since. The key needs no
 * hash: it has to match its certificate.
 */
#include "tls/fingerprint.h"

#include "base/hash.h"

#include <stdlib.h>
#include <sys/stat.h>

static uint64_t fold_certificate(uint64_t hash, const X509 *certificate)
{
    uint64_t digest[EVP_MAX_MD_SIZE / sizeof(uint64_t)] = {0};
    if (certificate) {
        X509_digest(certificate, EVP_sha256(), (unsigned char *)digest, NULL);
    }
    return hash_combine(hash, digest[0]);
}

uint64_t fingerprint_certificates(uint64_t hash, SSL_CTX *ssl_ctx)
{
    STACK_OF(X509_OBJECT) *trusted = X509_STORE_get0_objects(SSL_CTX_get_cert_store(ssl_ctx));
    for (int i = 0; i < sk_X509_OBJECT_num(trusted); i++) {
        hash = fold_certificate(hash, X509_OBJECT_get0_X509(sk_X509_OBJECT_value(trusted, i)));
    }
    hash = fold_certificate(hash_bytes(hash, STR("identity")), SSL_CTX_get0_certificate(ssl_ctx));
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(ssl_ctx, &chain);
    for (int i = 0; i < sk_X509_num(chain); i++) {
        hash = fold_certificate(hash, sk_X509_value(chain, i));
    }
    return hash;
}

static uint64_t fold_path(uint64_t hash, const char *variable, const char *default_path)
{
    const char *path = getenv(variable);
    struct stat status = {0};
    (void)stat(path ? path : default_path, &status);
    uint64_t facts[] = {status.st_ino, (uint64_t)status.st_size, (uint64_t)status.st_mtim.tv_sec,
                        (uint64_t)status.st_mtim.tv_nsec};
    return hash_bytes(hash, (struct str){(const char *)facts, sizeof facts});
}

uint64_t fingerprint_system_trust(void)
{
    uint64_t hash = fold_path(0, X509_get_default_cert_file_env(), X509_get_default_cert_file());
    return fold_path(hash, X509_get_default_cert_dir_env(), X509_get_default_cert_dir());
}
