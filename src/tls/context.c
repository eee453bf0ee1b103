/* Whom a TLS connection trusts and who it says it is, read from the files that settings name. */
#include "tls/context.h"

#include "base/hash.h"
#include "tls/fingerprint.h"
#include "tls/identity.h"
#include "tls/internal.h"

#include <openssl/err.h>
#include <stdlib.h>

enum {
    /* Several full records a read. Only a connection with unread input holds a buffer. */
    READ_BUFFER_SIZE = 64 * 1024,
};

static const struct tls_settings default_settings;

static pthread_mutex_t system_trust_lock = PTHREAD_MUTEX_INITIALIZER;
static X509_STORE *system_trust;
/* Taken before the store is read, or 0. It is outside the lock, which a slow read may hold. */
static _Atomic uint64_t system_trust_fingerprint;

/* By itself, OpenSSL would go on trusting the system's directory beside an SSL_CERT_FILE. */
static X509_STORE *read_system_trust(void)
{
    X509_STORE *store = X509_STORE_new();
    const char *file = getenv(X509_get_default_cert_file_env());
    if (!store) {
        return NULL;
    }
    if (file && file[0] != '\0' && !getenv(X509_get_default_cert_dir_env())) {
        X509_STORE_load_file(store, file);
    } else if (!X509_STORE_set_default_paths(store)) {
        X509_STORE_free(store);
        return NULL;
    }
    return store;
}

static bool trust_system(SSL_CTX *ssl_ctx)
{
    pthread_mutex_lock(&system_trust_lock);
    if (!system_trust) {
        system_trust = read_system_trust();
    }
    bool trusted = system_trust && SSL_CTX_set1_verify_cert_store(ssl_ctx, system_trust);
    pthread_mutex_unlock(&system_trust_lock);
    return trusted;
}

void tls_forget_system_trust(void)
{
    pthread_mutex_lock(&system_trust_lock);
    X509_STORE_free(system_trust);
    system_trust = NULL;
    system_trust_fingerprint = 0;
    pthread_mutex_unlock(&system_trust_lock);
}

static bool load_trust(SSL_CTX *ssl_ctx, const char *ca_file, struct error *error)
{
    if (!ca_file) {
        return trust_system(ssl_ctx) || error_set(error, "cannot load the system's trust store");
    }
    return SSL_CTX_load_verify_file(ssl_ctx, ca_file) ||
           tls_fail_file(error, "tls", "ca_file", ca_file, "not a PEM file of certificates");
}

static bool load_identity(SSL_CTX *ssl_ctx, const struct tls_settings *settings,
                          struct error *error)
{
    const char *cert_file = settings->cert_file;
    const char *key_file = settings->key_file ? settings->key_file : cert_file;
    if (!cert_file) {
        return !key_file || error_set(error, "tls.key_file %s: needs a cert_file", key_file);
    }
    /* In TLS 1.3 a server may ask only once it has seen the path, and only if this is offered. */
    SSL_CTX_set_post_handshake_auth(ssl_ctx, 1);
    return tls_load_identity(ssl_ctx, "tls", cert_file, key_file, error);
}

static SSL_CTX *new_ssl_ctx(const SSL_METHOD *method)
{
    SSL_CTX *ssl_ctx = SSL_CTX_new(method);
    if (!ssl_ctx) {
        return NULL;
    }
    /* A file of CAs may hold just an intermediate, or the peer's own certificate. */
    X509_VERIFY_PARAM_set_flags(SSL_CTX_get0_param(ssl_ctx), X509_V_FLAG_PARTIAL_CHAIN);
    SSL_CTX_set_mode(ssl_ctx, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(ssl_ctx, 1);
    SSL_CTX_set_default_read_buffer_len(ssl_ctx, READ_BUFFER_SIZE);
    /* The system's OpenSSL configuration may already ask for more. */
    if (SSL_CTX_get_min_proto_version(ssl_ctx) < TLS1_2_VERSION) {
        SSL_CTX_set_min_proto_version(ssl_ctx, TLS1_2_VERSION);
    }
    return ssl_ctx;
}

static int on_session(SSL *ssl, SSL_SESSION *session)
{
    struct tls *tls = SSL_get_app_data(ssl);
    tls_sessions_keep(&tls->context->sessions, str_from(tls->origin), session);
    return 0;
}

static int on_certificate_request(SSL *ssl, void *unused)
{
    (void)unused;
    struct tls *tls = SSL_get_app_data(ssl);
    tls->asked_for_certificate = true;
    return 1;
}

static bool set_protocol(SSL_CTX *ssl_ctx)
{
    static const unsigned char protocols[] = "\x08http/1.1" ALPN_RETRYD;
    SSL_CTX_set_verify(ssl_ctx, SSL_VERIFY_PEER, NULL);
    SSL_CTX_set_session_cache_mode(ssl_ctx, SSL_SESS_CACHE_CLIENT | SSL_SESS_CACHE_NO_INTERNAL);
    SSL_CTX_sess_set_new_cb(ssl_ctx, on_session);
    SSL_CTX_set_cert_cb(ssl_ctx, on_certificate_request, NULL);
    return SSL_CTX_set_alpn_protos(ssl_ctx, protocols, sizeof protocols - 1) == 0;
}

static bool start(struct tls_context *context, const struct tls_settings *settings,
                  struct error *error)
{
    SSL_CTX *ssl_ctx = new_ssl_ctx(TLS_client_method());
    BIO_METHOD *wire_method = tls_wire_method_new();
    bool started = ((ssl_ctx && wire_method && set_protocol(ssl_ctx)) ||
                    error_set(error, "cannot start OpenSSL")) &&
                   load_trust(ssl_ctx, settings->ca_file, error) &&
                   load_identity(ssl_ctx, settings, error);
    ERR_clear_error();
    if (!started) {
        SSL_CTX_free(ssl_ctx);
        BIO_meth_free(wire_method);
        return false;
    }
    context->ssl_ctx = ssl_ctx;
    context->wire_method = wire_method;
    return true;
}

static uint64_t fingerprint_settings(const char *server_name, const char *ca_file)
{
    if (!ca_file && system_trust_fingerprint == 0) {
        system_trust_fingerprint = fingerprint_system_trust();
    }
    return hash_bytes(ca_file ? 0 : system_trust_fingerprint, str_from(server_name));
}

static struct tls_context *allocate(const char *server_name, const char *ca_file)
{
    size_t name_size = strlen(server_name) + 1;
    struct tls_context *context = calloc(1, sizeof *context + name_size);
    if (context) {
        atomic_init(&context->references, 1);
        pthread_mutex_init(&context->lock, NULL);
        tls_sessions_init(&context->sessions);
        context->fingerprint = fingerprint_settings(server_name, ca_file);
        memcpy(context->server_name, server_name, name_size);
    }
    return context;
}

struct tls_context *tls_context_new(const struct tls_settings *settings, struct error *error)
{
    const char *server_name = settings->server_name ? settings->server_name : "";
    if (strlen(server_name) >= ORIGIN_HOST_SIZE) {
        error_set(error, "tls.server_name is longer than a host name can be");
        return NULL;
    }
    struct tls_context *context = allocate(server_name, settings->ca_file);
    if (!context) {
        error_set(error, "out of memory");
        return NULL;
    }
    if (!start(context, settings, error)) {
        tls_context_free(context);
        return NULL;
    }
    if (settings->ca_file || settings->cert_file) {
        context->fingerprint = fingerprint_certificates(context->fingerprint, context->ssl_ctx);
    }
    return context;
}

struct tls_context *tls_context_new_deferred(void)
{
    return allocate("", NULL);
}

struct tls_context *tls_context_new_bare(const SSL_METHOD *method)
{
    struct tls_context *context = allocate("", NULL);
    if (!context) {
        return NULL;
    }
    context->ssl_ctx = new_ssl_ctx(method);
    context->wire_method = tls_wire_method_new();
    if (!context->ssl_ctx || !context->wire_method) {
        tls_context_free(context);
        return NULL;
    }
    return context;
}

uint64_t tls_context_fingerprint(const struct tls_context *context)
{
    return context->fingerprint | 1;
}

static void *start_late(void *context)
{
    struct error ignored;
    start(context, &default_settings, &ignored);
    return NULL;
}

int tls_context_prepare(struct tls_context *context)
{
    pthread_mutex_lock(&context->lock);
    if (context->starting) {
        context->starting = pthread_tryjoin_np(context->starter, NULL) != 0;
    } else if (!context->ssl_ctx) {
        context->starting = pthread_create(&context->starter, NULL, start_late, context) == 0;
    }
    int result = IO_AGAIN;
    if (!context->starting) {
        result = context->ssl_ctx ? 1 : IO_FAILED;
    }
    pthread_mutex_unlock(&context->lock);
    return result;
}

struct tls_context *tls_context_hold(struct tls_context *context)
{
    atomic_fetch_add(&context->references, 1);
    return context;
}

void tls_context_free(struct tls_context *context)
{
    if (!context || atomic_fetch_sub(&context->references, 1) > 1) {
        return;
    }
    if (context->starting) {
        pthread_join(context->starter, NULL);
    }
    tls_sessions_fini(&context->sessions);
    SSL_CTX_free(context->ssl_ctx);
    BIO_meth_free(context->wire_method);
    pthread_mutex_destroy(&context->lock);
    free(context);
}
