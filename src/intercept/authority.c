/*
 * Makes and loads certificate authorities, and signs leaves. The extensions are those that strict
 * verifiers insist on, which are the default in Python since 3.13.
 */
#include "intercept/authority.h"

#include "intercept/constraints.h"
#include "tls/identity.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/rand.h>
#include <openssl/x509v3.h>

#define SECTION "forward.intercept"

enum {
    AUTHORITY_DAYS = 3650,
    /* A client's clock may be behind. */
    BACKDATED_DAYS = 1,
    SERIAL_BITS = 127,
};

EVP_PKEY *authority_new_key(void)
{
    return EVP_EC_gen("P-256");
}

static bool add_extension(X509 *certificate, X509 *issuer, int nid, const char *value)
{
    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer, certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, nid, value);
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return added;
}

static bool add_to_subject(X509 *certificate, int nid, const char *text)
{
    return X509_NAME_add_entry_by_NID(X509_get_subject_name(certificate), nid, MBSTRING_UTF8,
                                      (const unsigned char *)text, -1, -1, 0);
}

static bool set_random_serial(X509 *certificate)
{
    BIGNUM *serial = BN_new();
    bool set = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
               BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate));
    BN_free(serial);
    return set;
}

static bool begin(X509 *certificate, EVP_PKEY *key, int days)
{
    return certificate && X509_set_version(certificate, X509_VERSION_3) &&
           set_random_serial(certificate) &&
           X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATED_DAYS, 0, NULL) &&
           X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
           X509_set_pubkey(certificate, key) &&
           add_to_subject(certificate, NID_organizationName, "retryd") &&
           add_extension(certificate, certificate, NID_subject_key_identifier, "hash");
}

static bool sign(X509 *certificate, const struct authority *signer)
{
    /* Ed25519 and its like have their digest built in. */
    bool takes_digest = EVP_PKEY_is_a(signer->key, "EC") || EVP_PKEY_is_a(signer->key, "RSA");
    return X509_set_issuer_name(certificate, X509_get_subject_name(signer->certificate)) &&
           add_extension(certificate, signer->certificate, NID_authority_key_identifier,
                         "keyid,issuer") &&
           X509_sign(certificate, signer->key, takes_digest ? EVP_sha256() : NULL) > 0;
}

/* Verifiers look an issuer up by its name, so two authorities in one bundle must not share one. */
static bool name_authority(X509 *certificate)
{
    uint32_t mark = 0;
    char name[ub_common_name];
    bool drawn = RAND_bytes((unsigned char *)&mark, sizeof mark) == 1;
    snprintf(name, sizeof name, "retryd interception %08x", mark);
    return drawn && add_to_subject(certificate, NID_commonName, name);
}

bool authority_create(struct authority *authority, const struct host_rules *limits,
                      struct error *error)
{
    tls_hide_memory();
    *authority = (struct authority){X509_new(), sk_X509_new_null(), authority_new_key()};
    X509 *own = authority->certificate;
    bool made = authority->chain && authority->key && begin(own, authority->key, AUTHORITY_DAYS) &&
                name_authority(own) &&
                add_extension(own, own, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
                add_extension(own, own, NID_key_usage, "critical,keyCertSign,cRLSign") &&
                add_extension(own, own, NID_ext_key_usage, "serverAuth") &&
                (!limits || constraints_add(own, limits)) && sign(own, authority);
    ERR_clear_error();
    return made || error_set(error, "cannot make a certificate authority: out of memory");
}

static bool check_usable(X509 *certificate, const char *path, struct error *error)
{
    if (X509_check_ca(certificate) == 0) {
        return error_set(error,
                         SECTION ".cert_file %s: not a CA's certificate; `retryd ca DIR` "
                                 "makes one",
                         path);
    }
    return X509_cmp_current_time(X509_get0_notAfter(certificate)) > 0 ||
           error_set(error, SECTION ".cert_file %s: the certificate has expired", path);
}

/* A client that trusts only the root above an intermediate has to be sent the intermediate. */
static bool take_identity(struct authority *authority, SSL_CTX *ssl_ctx)
{
    struct authority loaded = {.certificate = SSL_CTX_get0_certificate(ssl_ctx),
                               .key = SSL_CTX_get0_privatekey(ssl_ctx)};
    SSL_CTX_get0_chain_certs(ssl_ctx, &loaded.chain);
    return authority_share(authority, &loaded) &&
           X509_add_cert(authority->chain, loaded.certificate,
                         X509_ADD_FLAG_UP_REF | X509_ADD_FLAG_PREPEND | X509_ADD_FLAG_NO_SS);
}

bool authority_load(struct authority *authority, const char *cert_file, const char *key_file,
                    struct error *error)
{
    tls_hide_memory();
    *authority = (struct authority){0};
    SSL_CTX *ssl_ctx = SSL_CTX_new(TLS_server_method());
    bool loaded = (ssl_ctx || error_set(error, "cannot start OpenSSL")) &&
                  tls_load_identity(ssl_ctx, SECTION, cert_file, key_file, error) &&
                  check_usable(SSL_CTX_get0_certificate(ssl_ctx), cert_file, error) &&
                  (take_identity(authority, ssl_ctx) || error_set(error, "out of memory"));
    SSL_CTX_free(ssl_ctx);
    ERR_clear_error();
    return loaded;
}

bool authority_share(struct authority *copy, const struct authority *authority)
{
    *copy = *authority;
    X509_up_ref(copy->certificate);
    EVP_PKEY_up_ref(copy->key);
    copy->chain = authority->chain ? X509_chain_up_ref(authority->chain) : sk_X509_new_null();
    return copy->chain != NULL;
}

void authority_fini(struct authority *authority)
{
    X509_free(authority->certificate);
    sk_X509_pop_free(authority->chain, X509_free);
    EVP_PKEY_free(authority->key);
    *authority = (struct authority){0};
}

bool authority_write_certificate(const struct authority *authority, FILE *out)
{
    return PEM_write_X509(out, authority->certificate);
}

bool authority_write_key(const struct authority *authority, FILE *out)
{
    return PEM_write_PrivateKey(out, authority->key, NULL, NULL, 0, NULL, NULL);
}

/* A common name has a length limit, and an address in one would be held to a CA's DNS names. */
static bool name_leaf(X509 *leaf, const char *host)
{
    struct address address;
    char ip[ADDRESS_TEXT_SIZE];
    char names[sizeof "DNS:" + ORIGIN_HOST_SIZE];
    if (address_from_ip(&address, host, 0)) {
        bool is_ipv4 = address.any.sa_family == AF_INET;
        snprintf(names, sizeof names, "IP:%s", is_ipv4 ? address_format_ip(&address, ip) : host);
        return add_extension(leaf, leaf, NID_subject_alt_name, names);
    }
    snprintf(names, sizeof names, "DNS:%s", host);
    return add_extension(leaf, leaf, NID_subject_alt_name, names) &&
           (strlen(host) > ub_common_name || add_to_subject(leaf, NID_commonName, host));
}

X509 *authority_sign(const struct authority *authority, const char *host, EVP_PKEY *key)
{
    X509 *leaf = X509_new();
    if (begin(leaf, key, AUTHORITY_LEAF_DAYS) && name_leaf(leaf, host) &&
        add_extension(leaf, leaf, NID_basic_constraints, "critical,CA:FALSE") &&
        add_extension(leaf, leaf, NID_key_usage, "critical,digitalSignature") &&
        add_extension(leaf, leaf, NID_ext_key_usage, "serverAuth") && sign(leaf, authority)) {
        return leaf;
    }
    X509_free(leaf);
    ERR_clear_error();
    return NULL;
}
