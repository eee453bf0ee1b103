/*
 * One TLS connection, at either end. OpenSSL's error queue is emptied after a failure rather than
 * before every call, which keeps it off the path of a request that goes well.
 */
#include "tls/tls.h"

#include "tls/internal.h"

#include <errno.h>
#include <openssl/err.h>
#include <openssl/x509v3.h>
#include <stdio.h>
#include <stdlib.h>

static const char demands_certificate[] = "the server requires a client certificate";
static const char plain_http[] = "the client spoke plain HTTP";

static bool bare_close_allowed;

static bool expect_address(SSL *ssl, const struct address *address)
{
    char text[ADDRESS_TEXT_SIZE];
    return X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), address_format_ip(address, text));
}

/* Neither SNI nor a certificate spells a name with its final dot. */
static bool expect_name(SSL *ssl, struct str host)
{
    char name[ORIGIN_HOST_SIZE];
    if (host.len > 1 && host.ptr[host.len - 1] == '.') {
        host.len--;
    }
    (void)snprintf(name, sizeof name, "%.*s", STR_ARGS(host));
    SSL_set_hostflags(ssl, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set_tlsext_host_name(ssl, name) && SSL_set1_host(ssl, name);
}

struct tls *tls_new_bare(struct tls_context *context, int fd, struct str origin)
{
    struct tls *tls = calloc(1, sizeof *tls + origin.len + 1);
    if (!tls) {
        return NULL;
    }
    str_put(tls->origin, origin);
    tls->wire.fd = fd;
    tls->read_end = IO_AGAIN;
    tls->context = tls_context_hold(context);
    tls->ssl = SSL_new(context->ssl_ctx);
    BIO *bio = tls->ssl ? tls_wire_open(context->wire_method, &tls->wire) : NULL;
    if (!bio) {
        ERR_clear_error();
        tls_free(tls, false);
        return NULL;
    }
    SSL_set_bio(tls->ssl, bio, bio);
    return tls;
}

static bool prepare(struct tls *tls, const struct origin *origin)
{
    struct tls_context *context = tls->context;
    SSL_set_connect_state(tls->ssl);
    tls_sessions_offer(&context->sessions, str_from(tls->origin), tls->ssl);

    const char *host = context->server_name[0] ? context->server_name : origin->host;
    struct address address;
    return SSL_set_app_data(tls->ssl, tls) &&
           (address_from_ip(&address, host, 0) ? expect_address(tls->ssl, &address)
                                               : expect_name(tls->ssl, str_from(host)));
}

struct tls *tls_new(struct tls_context *context, int fd, const struct origin *origin)
{
    char text[ORIGIN_TEXT_SIZE];
    struct tls *tls = tls_new_bare(context, fd, origin_format(origin, text));
    if (tls && !prepare(tls, origin)) {
        ERR_clear_error();
        tls_free(tls, false);
        return NULL;
    }
    return tls;
}

void tls_free(struct tls *tls, bool orderly)
{
    if (!tls) {
        return;
    }
    if (orderly && tls->established && tls->failure == FAILURE_NONE) {
        tls_close_write(tls);
    }
    SSL_free(tls->ssl);
    free(tls->wire.backlog);
    free(tls->wire.early);
    tls_context_free(tls->context);
    free(tls);
}

static bool refuses_our_certificate(const struct tls *tls, int reason)
{
    switch (reason - SSL_AD_REASON_OFFSET) {
    case SSL_AD_BAD_CERTIFICATE:
    case SSL_AD_UNSUPPORTED_CERTIFICATE:
    case SSL_AD_CERTIFICATE_REVOKED:
    case SSL_AD_CERTIFICATE_EXPIRED:
    case SSL_AD_CERTIFICATE_UNKNOWN:
    case SSL_AD_CERTIFICATE_REQUIRED:
    case SSL_AD_UNKNOWN_CA:
        return true;
    case SSL_AD_HANDSHAKE_FAILURE: /* TLS 1.2 has no alert for a missing certificate */
    case SSL_AD_DECRYPT_ERROR:     /* a chain with a bad signature */
    case SSL_AD_ACCESS_DENIED:
        return tls->asked_for_certificate;
    default:
        return false;
    }
}

static const char *describe(const struct tls *tls, unsigned long code)
{
    if (!tls->established && !SSL_is_server(tls->ssl) && ERR_GET_LIB(code) == ERR_LIB_SSL &&
        ERR_GET_REASON(code) == SSL_R_WRONG_VERSION_NUMBER) {
        return "the server does not speak TLS on this port";
    }
    const char *reason = ERR_reason_error_string(code);
    if (reason) {
        return reason;
    }
    if (tls->wire.error == 0 && tls->wire.at_end) {
        return tls->established ? "closed without a TLS close_notify"
                                : "closed during the TLS handshake";
    }
    return tls->established ? "TLS connection broken" : "TLS handshake broken off";
}

static enum failure diagnose(const struct tls *tls, const char **cause)
{
    unsigned long code = ERR_peek_error();
    int reason = ERR_GET_REASON(code);
    long verification = SSL_get_verify_result(tls->ssl);
    if (reason == ERR_R_MALLOC_FAILURE || verification == X509_V_ERR_OUT_OF_MEM ||
        tls->wire.error == ENOMEM || tls->wire.error == ENOBUFS) {
        *cause = "out of memory";
        return FAILURE_SHORTAGE;
    }
    if (verification != X509_V_OK) {
        *cause = X509_verify_cert_error_string(verification);
        return FAILURE_CERTIFICATE;
    }
    if (SSL_is_server(tls->ssl)) {
        bool http = reason == SSL_R_HTTP_REQUEST || reason == SSL_R_HTTPS_PROXY_REQUEST;
        *cause = http ? plain_http : describe(tls, code);
        return tls->established || code == 0 ? FAILURE_RESET : FAILURE_HANDSHAKE;
    }
    if (ERR_GET_LIB(code) == ERR_LIB_SSL && refuses_our_certificate(tls, reason)) {
        *cause = SSL_get_certificate(tls->ssl) ? "the server refused the client certificate"
                                               : demands_certificate;
        return FAILURE_CERTIFICATE;
    }
    *cause = describe(tls, code);
    return tls->established ? FAILURE_RESET : FAILURE_HANDSHAKE;
}

/* The first failure stands, unless a later read finds the refusal that made a write fail. */
static int fail(struct tls *tls)
{
    const char *cause = NULL;
    enum failure failure = diagnose(tls, &cause);
    ERR_clear_error();
    if (tls->failure == FAILURE_NONE || failure == FAILURE_CERTIFICATE) {
        tls->failure = failure;
        tls->cause = cause;
    }
    if (failure != FAILURE_RESET) {
        tls_sessions_forget(&tls->context->sessions, str_from(tls->origin));
    }
    return IO_FAILED;
}

/* Tells why a call of OpenSSL's made no progress: IO_AGAIN or IO_FAILED. */
static int wait_or_fail(struct tls *tls, int result)
{
    int status = SSL_get_error(tls->ssl, result);
    return status == SSL_ERROR_WANT_READ || status == SSL_ERROR_WANT_WRITE ? IO_AGAIN : fail(tls);
}

static int flush(struct tls *tls)
{
    int result = tls_wire_flush(&tls->wire);
    return result == IO_FAILED ? fail(tls) : result;
}

/* Here and in tls_read, a flush that fails is passed over, since the input may tell why. */
int tls_handshake(struct tls *tls)
{
    tls_wire_flush(&tls->wire);
    int result = SSL_do_handshake(tls->ssl);
    if (result != 1) {
        return wait_or_fail(tls, result);
    }
    ERR_clear_error();
    tls->established = true;
    return 1;
}

void tls_allow_bare_close(void)
{
    bare_close_allowed = true;
}

/* "RH" is OpenSSL's name for awaiting a record's header. */
static bool is_between_records(const struct tls *tls)
{
    return !SSL_has_pending(tls->ssl) && strcmp(SSL_rstate_string(tls->ssl), "RH") == 0;
}

/* Many clients send no close_notify, and need none: a request's own framing shows a cut. */
static bool has_closed(const struct tls *tls)
{
    int status = SSL_get_error(tls->ssl, 0);
    return status == SSL_ERROR_ZERO_RETURN ||
           (status == SSL_ERROR_SYSCALL && tls->wire.at_end &&
            (SSL_is_server(tls->ssl) ||
             (bare_close_allowed && tls->wire.error == 0 && is_between_records(tls))));
}

ssize_t tls_read(struct tls *tls, char *data, size_t size)
{
    size_t total = 0;
    tls_wire_flush(&tls->wire);
    while (tls->read_end == IO_AGAIN) {
        size_t count = 0;
        if (!SSL_read_ex(tls->ssl, data + total, size - total, &count)) {
            tls->read_end = has_closed(tls) ? IO_EOF : wait_or_fail(tls, 0);
            break;
        }
        total += count;
        if (total == size || !SSL_has_pending(tls->ssl)) {
            break;
        }
    }
    return total > 0 ? (ssize_t)total : tls->read_end;
}

ssize_t tls_write(struct tls *tls, const char *data, size_t size)
{
    if (tls->failure != FAILURE_NONE) {
        return IO_FAILED;
    }
    size_t total = 0;
    int result;
    while ((result = flush(tls)) == 1) {
        total += tls->uncounted;
        tls->uncounted = 0;
        if (total == size) {
            return (ssize_t)total;
        }
        if (!SSL_write_ex(tls->ssl, data + total, size - total, &tls->uncounted)) {
            result = wait_or_fail(tls, 0);
            break;
        }
    }
    /* Records that left before a failure count, or a request would pass for unsent. */
    return total > 0 ? (ssize_t)total : result;
}

int tls_close_write(struct tls *tls)
{
    if (!tls->closed_write) {
        /* A second SSL_shutdown would wait for the peer's close_notify, and discard its data. */
        int result = SSL_shutdown(tls->ssl);
        if (result < 0) {
            return wait_or_fail(tls, result);
        }
        tls->closed_write = true;
    }
    return flush(tls);
}

bool tls_is_drained(const struct tls *tls)
{
    return tls->wire.read_short && tls->read_end == IO_AGAIN && !SSL_has_pending(tls->ssl);
}

enum failure tls_failure(const struct tls *tls, const char **cause)
{
    *cause = tls->cause;
    return tls->failure;
}

bool tls_lacks_certificate(const struct tls *tls)
{
    return tls->asked_for_certificate && !SSL_get_certificate(tls->ssl);
}

bool tls_peer_has_name(const struct tls *tls, struct str name)
{
    X509 *certificate = SSL_get0_peer_certificate(tls->ssl);
    return certificate && X509_check_host(certificate, name.ptr, name.len,
                                          X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS, NULL) == 1;
}

bool tls_is_demand_for_certificate(const char *cause)
{
    return cause == demands_certificate;
}

bool tls_offer(struct tls *tls, struct str protocols)
{
    if (SSL_set_alpn_protos(tls->ssl, (const uint8_t *)protocols.ptr, (unsigned)protocols.len)) {
        ERR_clear_error();
        return false;
    }
    return true;
}

struct str tls_protocol(const struct tls *tls)
{
    const unsigned char *name = NULL;
    unsigned length = 0;
    SSL_get0_alpn_selected(tls->ssl, &name, &length);
    return (struct str){(const char *)name, length};
}

bool tls_met_plain_http(const struct tls *tls)
{
    return tls->cause == plain_http;
}

bool tls_peer_is_retryd(const struct tls *tls)
{
    return tls->peer_is_retryd;
}
