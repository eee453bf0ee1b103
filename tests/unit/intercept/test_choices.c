/* What decides whether a tunnel is intercepted: host rules, its first bytes, and the memo. */
#include "../suite.h"

#include "base/rng.h"
#include "config/host_rules.h"
#include "intercept/greeting.h"
#include "intercept/memo.h"

#include <openssl/ssl.h>
#include <stdlib.h>

static const struct {
    const char *no_proxy, *target;
    bool matches;
} bypasses[] = {
    {"a.test", "a.test:1", true},
    {"a.test", "x.A.test.:1", true},
    {"a.test", "xa.test:1", false},
    {".a.test", "a.test:1", true},
    {"*.a.test", "a.test:1", false},
    {"*.a.test", "y.x.a.test:1", true},
    {"a.test:8080", "a.test:1", false},
    {" b.test ,, a.test:8080", "a.test:8080", true},
    {"<local>,.,10.0.0.0/8", "10.1.2.3:1", true},
    {"10.0.0.0/8", "10.test:1", false},
    {"::1", "[0::1]:1", true},
    {"[::1]:1", "[::1]:1", true},
    {"*", "[::1]:1", true},
    {"", "a.test:1", false},
};

START_TEST(no_proxy_is_read_as_curl_reads_it)
{
    struct arena arena = {0};
    struct host_rules rules;
    struct origin origin;
    ck_assert(host_rules_from_no_proxy(&rules, &arena, bypasses[_i].no_proxy));
    ck_assert_ptr_null(origin_parse(&origin, SCHEME_HTTPS, str_from(bypasses[_i].target)));
    ck_assert_int_eq(host_rules_match(&rules, &origin), bypasses[_i].matches);
    arena_fini(&arena);
}

static struct str make_hello(char *space, int size, const char *name, struct str protocols)
{
    SSL_CTX *library = SSL_CTX_new(TLS_client_method());
    SSL *ssl = SSL_new(library);
    SSL_set_bio(ssl, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    SSL_set_tlsext_host_name(ssl, name);
    SSL_set_alpn_protos(ssl, (const unsigned char *)protocols.ptr, (unsigned)protocols.len);
    SSL_connect(ssl);
    int length = BIO_read(SSL_get_wbio(ssl), space, size);
    SSL_free(ssl);
    SSL_CTX_free(library);
    ck_assert_int_gt(length, 0);
    return (struct str){space, (size_t)length};
}

START_TEST(a_hello_is_judged_only_once_it_is_whole)
{
    char space[4096];
    char name[ORIGIN_HOST_SIZE];
    struct str hello = make_hello(space, sizeof space, "A.test", STR("\x03mqt\x08http/1.1"));
    for (size_t length = 0; length < hello.len; length++) {
        ck_assert_int_eq(greeting_read((struct str){space, length}, name),
                         length < 2 ? GREETING_UNCLEAR : GREETING_TLS_BEGUN);
    }
    ck_assert_int_eq(greeting_read(hello, name), GREETING_TLS);
    ck_assert_str_eq(name, "a.test");
    hello = make_hello(space, sizeof space, "a.test", STR("\x04mqtt"));
    ck_assert_int_eq(greeting_read(hello, name), GREETING_OTHER);
}

/* The name goes into a list of alternative names, where a comma would add another. */
START_TEST(no_damage_to_a_hello_gets_a_strange_name_through)
{
    char space[4096];
    char name[ORIGIN_HOST_SIZE];
    struct rng rng = {1};
    struct str hello = make_hello(space, sizeof space, "a.test,DNS:b.test", STR(""));
    for (int i = 0; i < 20000; i++) {
        char *copy = malloc(hello.len); /* of the exact size, for ASan */
        memcpy(copy, hello.ptr, hello.len);
        for (int damage = i % 4; damage > 0; damage--) {
            copy[rng_next(&rng) % hello.len] = (char)rng_next(&rng);
        }
        greeting_read((struct str){copy, hello.len}, name);
        free(copy);
        ck_assert_uint_eq(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789.-_"), strlen(name));
    }
}

START_TEST(a_request_line_is_unclear_until_its_end)
{
    char name[ORIGIN_HOST_SIZE];
    struct str line = STR("GET /a?b HTTP/1.1\r\n");
    for (size_t length = 0; length < line.len; length++) {
        ck_assert_int_eq(greeting_read((struct str){line.ptr, length}, name), GREETING_UNCLEAR);
    }
    ck_assert_int_eq(greeting_read(line, name), GREETING_HTTP);
    ck_assert_int_eq(greeting_read(STR("GET /a RTSP/1.0\r\n"), name), GREETING_OTHER);
}

START_TEST(a_memo_forgets_on_time_and_when_full_what_would_end_first)
{
    static struct memo memo;
    ck_assert(!memo_keep(&memo, 1, 0, 100));
    ck_assert(memo_keep(&memo, 1, 50, 100));
    ck_assert(memo_holds(&memo, 1, 99) && !memo_holds(&memo, 1, 100));
    for (uint64_t i = 1; i <= MEMO_ROW_SIZE; i++) {
        ck_assert(memo_holds(&memo, 1, 0));
        memo_keep(&memo, 1 + i * MEMO_ROWS, 0, 200);
    }
    ck_assert(!memo_holds(&memo, 1, 0) && memo_holds(&memo, 1 + MEMO_ROWS, 0));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, no_proxy_is_read_as_curl_reads_it, 0, COUNT_OF(bypasses));
    tcase_add_test(tests, a_hello_is_judged_only_once_it_is_whole);
    tcase_add_test(tests, no_damage_to_a_hello_gets_a_strange_name_through);
    tcase_add_test(tests, a_request_line_is_unclear_until_its_end);
    tcase_add_test(tests, a_memo_forgets_on_time_and_when_full_what_would_end_first);
}
