/*
 * Certificates are handled as DER bytes and never parsed: for a system's store, parsing would take
 * longer than all the rest of the start.
 */
#include "exec/bundle.h"

#include <endian.h>
#include <glob.h>
#include <limits.h>
#include <openssl/err.h>
#include <openssl/pem.h>
#include <openssl/sha.h>
#include <stdlib.h>

enum {
    MAX_KEYSTORE_SIZE = 8 * 1024 * 1024,
    JKS_VERSION = 2,
    JKS_TRUSTED_CERTIFICATE = 2,
};

#define JKS_MAGIC 0xfeedfeedU

struct certificate {
    struct list link;
    struct table_entry content;
    bool has_trust_settings; /* OpenSSL's own addition to the DER, which Java cannot read */
};

static const struct certificate *certificate_at(const struct list *node)
{
    return CONTAINER_OF(node, struct certificate, link);
}

void bundle_init(struct bundle *bundle)
{
    *bundle = (struct bundle){0};
    list_init(&bundle->certificates);
}

void bundle_fini(struct bundle *bundle)
{
    table_fini(&bundle->by_content);
    table_fini(&bundle->files);
    arena_fini(&bundle->arena);
}

static void add(struct bundle *bundle, struct str der, bool has_trust_settings)
{
    if (table_find(&bundle->by_content, der)) {
        return;
    }
    struct certificate *certificate = arena_alloc(&bundle->arena, 1, sizeof *certificate);
    der.ptr = certificate ? arena_copy(&bundle->arena, der) : NULL;
    if (!der.ptr || !table_insert(&bundle->by_content, &certificate->content, der)) {
        bundle->failed = true;
        return;
    }
    certificate->has_trust_settings = has_trust_settings;
    list_append(&bundle->certificates, &certificate->link);
}

void bundle_add(struct bundle *bundle, const X509 *certificate)
{
    unsigned char *der = NULL;
    int length = i2d_X509(certificate, &der);
    bundle->failed |= length <= 0;
    if (length > 0) {
        add(bundle, (struct str){(const char *)der, (size_t)length}, false);
    }
    OPENSSL_free(der);
}

/* Frees `source`, which may be NULL. */
static bool add_pem(struct bundle *bundle, BIO *source)
{
    bool found = false;
    char *kind = NULL;
    char *header = NULL;
    unsigned char *der = NULL;
    long length = 0;
    while (source && PEM_read_bio(source, &kind, &header, &der, &length)) {
        bool has_trust_settings = strcmp(kind, PEM_STRING_X509_TRUSTED) == 0;
        if (has_trust_settings || strcmp(kind, PEM_STRING_X509) == 0) {
            add(bundle, (struct str){(const char *)der, (size_t)length}, has_trust_settings);
            found = true;
        }
        OPENSSL_free(kind);
        OPENSSL_free(header);
        OPENSSL_clear_free(der, (size_t)length);
    }
    BIO_free(source);
    ERR_clear_error();
    return found;
}

bool bundle_add_text(struct bundle *bundle, const char *pem)
{
    return add_pem(bundle, BIO_new_mem_buf(pem, -1));
}

/* Several variables and settings often name the system's store, which is slow to read. */
static bool add_file(struct bundle *bundle, const char *path)
{
    char real[PATH_MAX];
    if (!realpath(path, real)) {
        return false;
    }
    if (table_find(&bundle->files, str_from(real))) {
        return true;
    }
    if (!add_pem(bundle, BIO_new_file(real, "r"))) {
        return false;
    }
    struct table_entry *entry = arena_alloc(&bundle->arena, 1, sizeof *entry);
    const char *key = entry ? arena_copy(&bundle->arena, str_from(real)) : NULL;
    bundle->failed |= !key || !table_insert(&bundle->files, entry, str_from(key));
    return true;
}

bool bundle_add_path(struct bundle *bundle, const char *path)
{
    char pattern[PATH_MAX];
    glob_t hashed;
    if (!path) {
        return false;
    }
    bool found = add_file(bundle, path);
    snprintf(pattern, sizeof pattern, "%s/????????.[0-9]", path);
    if (glob(pattern, 0, NULL, &hashed) == 0) {
        for (size_t i = 0; i < hashed.gl_pathc; i++) {
            found |= add_file(bundle, hashed.gl_pathv[i]);
        }
    }
    globfree(&hashed);
    return found;
}

void bundle_write_pem(const struct bundle *bundle, FILE *file)
{
    LIST_EACH (node, &bundle->certificates) {
        const struct certificate *certificate = certificate_at(node);
        struct str der = certificate->content.key;
        PEM_write(file, certificate->has_trust_settings ? PEM_STRING_X509_TRUSTED : PEM_STRING_X509,
                  "", (const unsigned char *)der.ptr, (long)der.len);
    }
}

/* ---- Java's keystores ---- */

/* The length of the X.509 v3 certificate that starts here, or 0: two SEQUENCEs, then a version. */
static size_t certificate_length(const unsigned char *at, size_t left)
{
    if (left < 13 || memcmp(at, "\x30\x82", 2) != 0 || memcmp(at + 4, "\x30\x82", 2) != 0 ||
        memcmp(at + 8, "\xa0\x03\x02\x01\x02", 5) != 0) {
        return 0;
    }
    size_t length = 4 + (size_t)(at[2] << 8 | at[3]);
    return length <= left ? length : 0;
}

/* Both forms hold each certificate as plain DER, so neither needs a parser of its own. */
void bundle_add_keystore(struct bundle *bundle, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        return;
    }
    unsigned char *bytes = malloc(MAX_KEYSTORE_SIZE);
    size_t size = bytes ? fread(bytes, 1, MAX_KEYSTORE_SIZE, file) : 0;
    bundle->failed |= !bytes;
    for (size_t at = 0; at < size;) {
        size_t length = certificate_length(bytes + at, size - at);
        if (length > 0) {
            add(bundle, (struct str){(const char *)bytes + at, length}, false);
        }
        at += length > 0 ? length : 1;
    }
    free(bytes);
    fclose(file);
}

static void put_number(BIO *out, size_t number)
{
    BIO_write(out, &(uint32_t){htobe32((uint32_t)number)}, sizeof(uint32_t));
}

static void put_text(BIO *out, struct str text)
{
    BIO_write(out, &(uint16_t){htobe16((uint16_t)text.len)}, sizeof(uint16_t));
    BIO_write(out, text.ptr, (int)text.len);
}

static void put_entries(const struct bundle *bundle, BIO *out)
{
    size_t count = 0;
    LIST_EACH (node, &bundle->certificates) {
        count += !certificate_at(node)->has_trust_settings;
    }
    put_number(out, count);
    LIST_EACH (node, &bundle->certificates) {
        struct str der = certificate_at(node)->content.key;
        char alias[STR_COUNT_SIZE];
        if (!certificate_at(node)->has_trust_settings) {
            put_number(out, JKS_TRUSTED_CERTIFICATE);
            put_text(out, str_from_count(count--, alias));
            BIO_write(out, &(uint64_t){0}, sizeof(uint64_t)); /* the date */
            put_text(out, STR("X.509"));
            put_number(out, der.len);
            BIO_write(out, der.ptr, (int)der.len);
        }
    }
}

/* JKS, which every Java reads. Its checksum starts from the usual password and a fixed phrase. */
void bundle_write_keystore(struct bundle *bundle, FILE *file)
{
    struct str secret = STR("\0c\0h\0a\0n\0g\0e\0i\0tMighty Aphrodite");
    BIO *out = BIO_new(BIO_s_mem());
    char *bytes = NULL;
    unsigned char checksum[SHA_DIGEST_LENGTH];
    BIO_write(out, secret.ptr, (int)secret.len);
    put_number(out, JKS_MAGIC);
    put_number(out, JKS_VERSION);
    put_entries(bundle, out);
    long length = BIO_get_mem_data(out, &bytes);
    if (length > (long)secret.len && SHA1((unsigned char *)bytes, (size_t)length, checksum)) {
        fwrite(bytes + secret.len, 1, (size_t)length - secret.len, file);
        fwrite(checksum, 1, sizeof checksum, file);
    } else {
        bundle->failed = true;
    }
    BIO_free(out);
}
