/*
 * Accepts clients, and makes the contexts for that. Sessions resume only by ticket, so clients
 * cannot grow a cache, and a reload's new ticket key makes every client prove itself afresh.
 */
#include "tls/server.h"

#include "tls/identity.h"
#include "tls/internal.h"

#include <openssl/err.h>
#include <stdlib.h>

/* For ALPN, the most preferred first. */
static const unsigned char protocols[] = "\x02h2\x08http/1.1\x08http/1.0";

bool tls_serves_protocol(struct str name)
{
    for (const unsigned char *own = protocols; *own != 0; own += 1 + *own) {
        if (str_equal(name, (struct str){(const char *)own + 1, *own})) {
            return true;
        }
    }
    return false;
}

static int on_protocols(SSL *ssl, const unsigned char **chosen, unsigned char *length,
                        const unsigned char *offered, unsigned offered_length, void *unused)
{
    (void)unused;
    struct tls *tls = SSL_get_app_data(ssl);
    tls->peer_is_retryd = memmem(offered, offered_length, ALPN_RETRYD, strlen(ALPN_RETRYD)) != NULL;
    unsigned skipped = tls->declines_http2 ? 1U + protocols[0] : 0;
    int result = SSL_select_next_proto((unsigned char **)chosen, length, protocols + skipped,
                                       sizeof protocols - 1 - skipped, offered, offered_length);
    return result == OPENSSL_NPN_NEGOTIATED ? SSL_TLSEXT_ERR_OK : SSL_TLSEXT_ERR_ALERT_FATAL;
}

struct tls_context *tls_context_new_nameless(void)
{
    struct tls_context *context = tls_context_new_bare(TLS_server_method());
    if (context) {
        SSL_CTX *ssl_ctx = context->ssl_ctx;
        SSL_CTX_set_options(ssl_ctx, SSL_OP_NO_RENEGOTIATION);
        SSL_CTX_set_mode(ssl_ctx, SSL_MODE_NO_AUTO_CHAIN);
        SSL_CTX_set_session_cache_mode(ssl_ctx, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_num_tickets(ssl_ctx, 1);
        SSL_CTX_set_alpn_select_cb(ssl_ctx, on_protocols, NULL);
    }
    ERR_clear_error();
    return context;
}

static bool demand_certificates(SSL_CTX *ssl_ctx, const char *path, struct error *error)
{
    static const unsigned char session_context[] = "retryd";
    STACK_OF(X509_NAME) *names =
        SSL_CTX_load_verify_file(ssl_ctx, path) ? SSL_load_client_CA_file(path) : NULL;
    if (!names) {
        return tls_fail_file(error, "tls", "client_ca_file", path,
                             "not a PEM file of certificates");
    }
    SSL_CTX_set_client_CA_list(ssl_ctx, names);
    SSL_CTX_set_verify(ssl_ctx, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    /* Without one, OpenSSL fails the handshake of a verified client that tries to resume. */
    SSL_CTX_set_session_id_context(ssl_ctx, session_context, sizeof session_context);
    return true;
}

struct tls_context *tls_context_new_listener(const struct listener_tls_settings *settings,
                                             struct error *error)
{
    tls_hide_memory();
    struct tls_context *context = tls_context_new_nameless();
    if (!context) {
        error_set(error, "cannot start OpenSSL");
        return NULL;
    }
    SSL_CTX *ssl_ctx = context->ssl_ctx;
    bool loaded =
        tls_load_identity(ssl_ctx, "tls", settings->cert_file, settings->key_file, error) &&
        (!settings->client_ca_file ||
         demand_certificates(ssl_ctx, settings->client_ca_file, error));
    ERR_clear_error();
    if (!loaded) {
        tls_context_free(context);
        return NULL;
    }
    return context;
}

struct tls *tls_accept(struct tls_context *context, int fd, struct str early)
{
    struct tls *tls = tls_new_bare(context, fd, STR(""));
    if (!tls) {
        return NULL;
    }
    SSL_set_accept_state(tls->ssl);
    if (!SSL_set_app_data(tls->ssl, tls) ||
        (early.len > 0 && !(tls->wire.early = malloc(early.len)))) {
        tls_free(tls, false);
        return NULL;
    }
    str_put(tls->wire.early, early);
    tls->wire.early_length = early.len;
    return tls;
}

void tls_decline_http2(struct tls *tls)
{
    tls->declines_http2 = true;
}

bool tls_present(struct tls *tls, X509 *leaf, EVP_PKEY *key, STACK_OF(X509) * chain)
{
    bool taken = SSL_use_cert_and_key(tls->ssl, leaf, key, chain, 1) == 1;
    ERR_clear_error();
    return taken;
}
