/* What a scenario cannot time or reach: a write that fails half way, sessions, fingerprints. */
#include "../suite.h"

#include "tls/internal.h"
#include "tls/tls.h"

#include <errno.h>
#include <stdio.h>
#include <sys/time.h>
#include <unistd.h>

enum {
    RECORD_SIZE = 16 * 1024
};

static int sends_left = -1; /* at 0, each fails with send_error */
static int send_error;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's names */
ssize_t __real_send(int fd, const void *data, size_t size, int flags);
ssize_t __wrap_send(int fd, const void *data, size_t size, int flags);

ssize_t __wrap_send(int fd, const void *data, size_t size, int flags)
{
    if (sends_left == 0) {
        errno = send_error;
        return -1;
    }
    sends_left--;
    return __real_send(fd, data, size, flags);
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static int ends[2];
static struct tls *client;
static SSL *server;

static X509 *certify(EVP_PKEY *key, const char *host)
{
    X509 *certificate = X509_new();
    X509_NAME *name = X509_get_subject_name(certificate);
    X509_NAME_add_entry_by_txt(name, "CN", MBSTRING_ASC, (const unsigned char *)host, -1, -1, 0);
    X509_set_issuer_name(certificate, name);
    X509_gmtime_adj(X509_getm_notBefore(certificate), -3600);
    X509_gmtime_adj(X509_getm_notAfter(certificate), 3600);
    X509_set_pubkey(certificate, key);
    ck_assert(X509_sign(certificate, key, EVP_sha256()));
    return certificate;
}

static void start_server(X509 *certificate, EVP_PKEY *key)
{
    SSL_CTX *ssl_ctx = SSL_CTX_new(TLS_server_method());
    ck_assert(SSL_CTX_use_cert_and_key(ssl_ctx, certificate, key, NULL, 1));
    X509_STORE_add_cert(SSL_CTX_get_cert_store(ssl_ctx), certificate);
    server = SSL_new(ssl_ctx);
    SSL_set_fd(server, ends[1]);
    SSL_CTX_free(ssl_ctx);
}

/* The two ends share one certificate. */
static void start_client(X509 *trusted, EVP_PKEY *key, const struct origin *origin)
{
    struct error error;
    struct tls_context *context = tls_context_new(&(struct tls_settings){0}, &error);
    X509_STORE *store = X509_STORE_new();
    X509_STORE_add_cert(store, trusted);
    SSL_CTX_set0_verify_cert_store(context->ssl_ctx, store);
    ck_assert(SSL_CTX_use_cert_and_key(context->ssl_ctx, trusted, key, NULL, 1));
    SSL_CTX_set_post_handshake_auth(context->ssl_ctx, 1);
    client = tls_new(context, ends[0], origin);
    tls_context_free(context);
}

static void set_up(void)
{
    static const struct origin origin = {.scheme = SCHEME_HTTPS, .host = "app.test", .port = 443};
    ck_assert_int_eq(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = certify(key, origin.host);
    start_server(certificate, key);
    start_client(certificate, key, &origin);
    X509_free(certificate);
    EVP_PKEY_free(key);

    sends_left = -1;
    ck_assert_int_eq(tls_handshake(client), IO_AGAIN);
    SSL_accept(server);
    ck_assert_int_eq(tls_handshake(client), 1);
    ck_assert_int_eq(SSL_accept(server), 1);
}

static void tear_down(void)
{
    tls_free(client, true);
    tls_forget_system_trust();
    SSL_free(server);
    close(ends[0]);
    close(ends[1]);
}

/* Had the first call failed, a POST that the server has begun to read would count as unsent. */
START_TEST(records_that_left_before_a_failure_are_counted)
{
    static const char data[2 * RECORD_SIZE];
    const char *cause = NULL;
    sends_left = 1;
    send_error = _i == 0 ? ECONNRESET : ENOBUFS;
    ck_assert_int_eq(tls_write(client, data, sizeof data), RECORD_SIZE);
    ck_assert_int_eq(tls_write(client, data + RECORD_SIZE, RECORD_SIZE), IO_FAILED);
    ck_assert_int_eq(tls_failure(client, &cause), _i == 0 ? FAILURE_RESET : FAILURE_SHORTAGE);
}

START_TEST(a_half_close_waits_for_room_and_loses_no_input)
{
    char data[8];
    SSL_write(server, "late", 4);
    sends_left = 0;
    send_error = EAGAIN;
    ck_assert_int_eq(tls_close_write(client), IO_AGAIN);
    sends_left = -1;
    ck_assert_int_eq(tls_close_write(client), 1);
    ck_assert_int_eq(tls_close_write(client), 1);
    ck_assert_int_eq(SSL_get_error(server, SSL_read(server, data, 1)), SSL_ERROR_ZERO_RETURN);
    SSL_shutdown(server);
    ck_assert_int_eq(tls_read(client, data, sizeof data), 4);
    ck_assert_mem_eq(data, "late", 4);
    ck_assert_int_eq(tls_read(client, data, sizeof data), IO_EOF);
}

/* The server asks once it has a request's head, which is when a large upload stands blocked. */
START_TEST(a_certificate_request_can_come_while_a_write_waits)
{
    static char data[RECORD_SIZE];
    sends_left = 0;
    send_error = EAGAIN;
    ck_assert_int_eq(tls_write(client, "body", 4), IO_AGAIN);
    SSL_set_verify(server, SSL_VERIFY_PEER, NULL);
    ck_assert(SSL_verify_client_post_handshake(server) && SSL_do_handshake(server) == 1);
    ck_assert_int_eq(tls_read(client, data, sizeof data), IO_AGAIN);
    ck_assert_int_eq(tls_write(client, "body", 4), IO_AGAIN);
    sends_left = -1;
    ck_assert_int_eq(tls_read(client, data, sizeof data), IO_AGAIN);
    ck_assert_int_eq(tls_write(client, "body, more", 10), 10);
    ck_assert_int_eq(SSL_read(server, data, sizeof data), 4);
    ck_assert_int_eq(SSL_read(server, data + 4, sizeof data - 4), 6);
    ck_assert_mem_eq(data, "body, more", 10);
    ck_assert_ptr_nonnull(SSL_get0_peer_certificate(server));
}

static bool is_offered(struct tls_sessions *sessions, struct str origin)
{
    SSL *ssl = SSL_new(SSL_get_SSL_CTX(server));
    tls_sessions_offer(sessions, origin, ssl);
    bool offered = SSL_get_session(ssl) != NULL;
    SSL_free(ssl);
    return offered;
}

START_TEST(past_the_bound_the_oldest_session_goes)
{
    struct tls_sessions sessions;
    tls_sessions_init(&sessions);
    for (int i = 0; i <= TLS_MAX_SESSIONS; i++) {
        char origin[16];
        (void)snprintf(origin, sizeof origin, "%d", i);
        tls_sessions_keep(&sessions, str_from(origin), SSL_get_session(server));
        tls_sessions_keep(&sessions, STR("0"), SSL_get_session(server));
    }
    ck_assert_uint_eq(sessions.by_origin.count, TLS_MAX_SESSIONS);
    ck_assert(is_offered(&sessions, STR("0")) && is_offered(&sessions, STR("2")));
    ck_assert(!is_offered(&sessions, STR("1")));
    tls_sessions_fini(&sessions);
}

/* Overwrites the file with a new certificate and its key. */
static void issue(const char *path)
{
    EVP_PKEY *key = EVP_EC_gen("P-256");
    X509 *certificate = certify(key, "app.test");
    BIO *file = BIO_new_file(path, "w");
    ck_assert(PEM_write_bio_X509(file, certificate));
    ck_assert(PEM_write_bio_PrivateKey(file, key, NULL, NULL, 0, NULL, NULL));
    BIO_free(file);
    X509_free(certificate);
    EVP_PKEY_free(key);
}

/* Without settings, it is that of a deferred context. */
static uint64_t fingerprint_after_reload(const struct tls_settings *settings)
{
    struct error error;
    tls_forget_system_trust();
    struct tls_context *context =
        settings ? tls_context_new(settings, &error) : tls_context_new_deferred();
    uint64_t fingerprint = tls_context_fingerprint(context);
    ck_assert(settings || !context->ssl_ctx);
    tls_context_free(context);
    return fingerprint;
}

START_TEST(a_fingerprint_follows_the_certificates_and_not_their_files)
{
    char path[] = "/tmp/retryd-test-XXXXXX";
    close(mkstemp(path));
    issue(path);
    setenv("SSL_CERT_FILE", "/dev/null", 1);
    struct tls_settings trusting = {.ca_file = path};
    struct tls_settings presenting = {.cert_file = path};
    struct tls_settings *settings = _i == 0 ? &trusting : &presenting;
    uint64_t first = fingerprint_after_reload(settings);
    ck_assert_uint_ne(fingerprint_after_reload(&trusting), fingerprint_after_reload(&presenting));
    ck_assert_int_eq(utimes(path, NULL), 0);
    ck_assert_uint_eq(fingerprint_after_reload(settings), first);
    issue(path);
    uint64_t rotated = fingerprint_after_reload(settings);
    ck_assert_uint_ne(rotated, first);
    settings->server_name = "other.test";
    ck_assert_uint_ne(fingerprint_after_reload(settings), rotated);
    unlink(path);
}

START_TEST(a_fingerprint_follows_the_system_trust_store)
{
    char path[] = "/tmp/retryd-test-XXXXXX";
    close(mkstemp(path));
    setenv("SSL_CERT_FILE", path, 1);
    uint64_t first = fingerprint_after_reload(NULL);
    ck_assert_uint_eq(fingerprint_after_reload(&(struct tls_settings){0}), first);
    issue(path);
    ck_assert_uint_ne(fingerprint_after_reload(NULL), first);
    unlink(path);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_loop_test(tests, records_that_left_before_a_failure_are_counted, 0, 2);
    tcase_add_test(tests, a_half_close_waits_for_room_and_loses_no_input);
    tcase_add_test(tests, a_certificate_request_can_come_while_a_write_waits);
    tcase_add_test(tests, past_the_bound_the_oldest_session_goes);
    tcase_add_loop_test(tests, a_fingerprint_follows_the_certificates_and_not_their_files, 0, 2);
    tcase_add_test(tests, a_fingerprint_follows_the_system_trust_store);
}
