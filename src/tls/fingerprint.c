/*
 * Tells whether a reload has changed what a TLS context trusts or presents. It hashes the
 * certificates as they were loaded, since their files may have changed since. The key needs no
 * hash: it has to match its certificate.
 */
#include "tls/fingerprint.h"

#include "base/rng.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static uint64_t fold(uint64_t hash, uint64_t word)
{
    return rng_next(&(struct rng){hash ^ word});
}

uint64_t fingerprint_text(uint64_t hash, const char *text)
{
    for (; *text; text++) {
        hash = fold(hash, (unsigned char)*text);
    }
    return fold(hash, 0);
}

static uint64_t fold_certificate(uint64_t hash, const X509 *certificate)
{
    uint64_t digest[EVP_MAX_MD_SIZE / sizeof(uint64_t)] = {0};
    if (certificate) {
        X509_digest(certificate, EVP_sha256(), (unsigned char *)digest, NULL);
    }
    return fold(hash, digest[0]);
}

uint64_t fingerprint_certificates(uint64_t hash, SSL_CTX *library)
{
    STACK_OF(X509_OBJECT) *trusted = X509_STORE_get0_objects(SSL_CTX_get_cert_store(library));
    for (int i = 0; i < sk_X509_OBJECT_num(trusted); i++) {
        hash = fold_certificate(hash, X509_OBJECT_get0_X509(sk_X509_OBJECT_value(trusted, i)));
    }
    hash = fold_certificate(fingerprint_text(hash, "identity"), SSL_CTX_get0_certificate(library));
    STACK_OF(X509) *chain = NULL;
    SSL_CTX_get0_chain_certs(library, &chain);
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
    hash = fold(fold(hash, status.st_ino), (uint64_t)status.st_size);
    return fold(fold(hash, (uint64_t)status.st_mtim.tv_sec), (uint64_t)status.st_mtim.tv_nsec);
}

uint64_t fingerprint_system_trust(uint64_t hash)
{
    hash = fold_path(hash, X509_get_default_cert_file_env(), X509_get_default_cert_file());
    return fold_path(hash, X509_get_default_cert_dir_env(), X509_get_default_cert_dir());
}
