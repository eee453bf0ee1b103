/* Which requests count as one route, and which as one caller. */
#include "../http/fixture.h"

#include "base/rng.h"
#include "http/segment.h"
#include "http/traffic_key.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define SMALL "abcdefghijklmnopqrstuvwxyz"
#define CAPITALS "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define DIGITS "0123456789"
#define AUTH "Authorization: "
#define SIGV4 AUTH "AWS4-HMAC-SHA256 Credential="
#define OTHER_KEY "TEST_OTHER_KEY"

static const char words[] =
    "users v1 v2beta1 v1p1beta1 v1.2 oauth2 s3 ec2 base64 base64url sha256 sha256sum x509 k8s i18n "
    "2fa route53 utf-8 gpt-4o-mini oauth2callback payment_intents .well-known @me $batch feed "
    "facade index.html GetUserById ListObjectsV2 DescribeEC2Instances chat.postMessage PROPFIND "
    "google.pubsub.v1.Publisher models:batchEmbedContents internationalization getURLInfo "
    "GetAWSAccountID git-upload-pack";

static const char ids[] =
    "7 -1 1234567890123 1.2.3 7.json 42:cancel 12-a-title 2026-01-04 2026-01-04T12:00:00Z "
    "550e8400-e29b-41d4-a716-446655440000 ABCDEFAB-CDEF-4BCD-AFAB-CDEFABCDEFAB 3f2a9bc deadbeef "
    "507f1f77bcf86cd799439011 sha256:9f86d081884c7d65 01ARZ3NDEKTSV4RRFFQ69G5FAV dQw4w9WgXcQ "
    "cus_N3x9aB7cD2eF1g cus_NffrFeUfNV2Hib sub_NffrFeUfNVaHib i-0abcd1234ef U024BE7LH PROJ-123 "
    "order1001 app.3f2a9bc1.js index-BxK3j9aF.js eyJhbGciOiJIUzI1NiJ9 a@example.com group%2Fname";

/* Some random tokens read as words by chance, and more of the short ones do. */
static const struct {
    const char *alphabet;
    size_t length;
    int least_in_1000;
} tokens[] = {
    {DIGITS "abcdef", 7, 1000},       {DIGITS "abcdef", 40, 1000},
    {DIGITS CAPITALS, 26, 995},       {DIGITS SMALL, 24, 970},
    {DIGITS SMALL CAPITALS, 8, 700},  {DIGITS SMALL CAPITALS, 14, 950},
    {DIGITS SMALL CAPITALS, 24, 990}, {DIGITS SMALL CAPITALS "-_", 43, 990},
};

struct pair {
    const char *a, *b;
    bool same;
};

static const struct pair targets[] = {
    {"/v1/users/7", "/v1/users/8", true},
    {"/v1/users/7", "/v1/users", true},
    {"/users/7/orders", "/users/8/orders/9/lines", true},
    {"/a/b/c/d", "/a/b/c/e", true},
    {"/a?b/c", "/a/?d", true},
    {"http://app.test/a/b/c?d", "/a/b/c", true},
    {"http://app.test?a/b", "/", true},
    {"", "/", true},
    {"?a", "*", true},
    {"/a", "/", false},
    {"/a/b/c", "/a/b/d", false},
    {"/a/b", "/b/a", false},
    {"/a/b", "/ab", false},
    {"/v1/users", "/v2/users", false},
    {"/users/7/orders", "/users/7/cards", false},
};

static const struct pair callers[] = {
    {AUTH "Bearer a", "X: 1\r\nauthorization: Bearer a", true},
    {AUTH "Bearer a", AUTH "Bearer b", false},
    {AUTH "Basic YTpi", AUTH "Basic YTpj", false},
    {AUTH "a:1", AUTH "a:2", false},
    {"X-Api-Key: a", "x-api-key: a", true},
    {"X-Api-Key: a", "X-Api-Key: b", false},
    {"Api-Key: a", "Api-Key: b", false},
    {AUTH "Bearer a\r\nApi-Key: a", AUTH "Bearer a\r\nApi-Key: b", false},
    {AUTH "Bearer a\r\nApi-Key: a", AUTH "Bearer b\r\nApi-Key: a", false},
    {AUTH "Bearer a\r\nApi-Key: a", "Api-Key: a\r\n" AUTH "Bearer a", true},
    {SIGV4 "A/20260104/us-east-1/s3/aws4_request, SignedHeaders=host, Signature=1",
     SIGV4 "A/20260105/us-east-1/s3/aws4_request,SignedHeaders=host;range,Signature=2", true},
    {SIGV4 "A/20260104, Signature=1", SIGV4 "B/20260104, Signature=1", false},
    {AUTH "AWS A:1", AUTH "AWS A:2", true},
    {AUTH "AWS A:1", AUTH "AWS B:1", false},
    {AUTH "SharedKey a:1", AUTH "SharedKeyLite a:2", true},
    {AUTH "SharedKey a:1", AUTH "SharedKey b:1", false},
    {AUTH "OAuth oauth_consumer_key=\"a\", oauth_nonce=\"1\", oauth_token=\"t\"",
     AUTH "OAuth oauth_token=\"t\",oauth_nonce=\"2\",oauth_consumer_key=\"a\"", true},
    {AUTH "OAuth oauth_consumer_key=\"a\", oauth_token=\"t\"",
     AUTH "OAuth oauth_consumer_key=\"a\", oauth_token=\"u\"", false},
    {AUTH "OAuth oauth_consumer_key=\"a\", oauth_token=\"t\"",
     AUTH "OAuth oauth_consumer_key=\"b\", oauth_token=\"t\"", false},
    {AUTH "OAuth token-a", AUTH "OAuth token-b", false},
    {AUTH "Digest username=\"a\", nc=1", AUTH "digest uri=\"/,username=b\", Username = a", true},
    {AUTH "Digest username=\"a,b\"", AUTH "Digest username=\"a,c\"", false},
    {AUTH "Digest username=\"a\\\",b\"", AUTH "Digest username=\"a\\\",c\"", false},
    {AUTH "Signature keyId=\"a/1\",signature=\"1\"", AUTH "Signature signature=\"2\",keyId=\"a/1\"",
     true},
    {AUTH "Signature keyId=\"a/1\"", AUTH "Signature keyId=\"a/2\"", false},
    {AUTH "Hawk id=\"a\", ts=\"1\", mac=\"1\"", AUTH "Hawk id=\"a\", ts=\"2\", mac=\"2\"", true},
    {AUTH "Hawk id=\"a\"", AUTH "Hawk id=\"b\"", false},
    {AUTH "Hawk id=\"a\\", AUTH "Hawk", false},
};

static uint64_t caller_key(const char *fields)
{
    return traffic_caller_key(head_from("GET / HTTP/1.0\r\n%s", fields));
}

START_TEST(words_and_ids_are_told_apart)
{
    for (struct str rest = str_from(_i ? ids : words); rest.len > 0;) {
        struct str segment = str_cut(&rest, ' ');
        ck_assert_msg(segment_is_id(segment) == _i, "%.*s", STR_ARGS(segment));
    }
}

START_TEST(random_tokens_are_ids)
{
    struct rng rng = {1};
    struct str alphabet = str_from(tokens[_i].alphabet);
    int found = 0;
    for (int i = 0; i < 1000; i++) {
        char token[64];
        for (size_t at = 0; at < tokens[_i].length; at++) {
            token[at] = alphabet.ptr[rng_next(&rng) % alphabet.len];
        }
        found += segment_is_id((struct str){token, tokens[_i].length});
    }
    ck_assert_int_ge(found, tokens[_i].least_in_1000);
}

START_TEST(a_route_is_three_segments_less_their_ids)
{
    const struct pair *pair = &targets[_i];
    ck_assert_int_eq(traffic_path_key(str_from(pair->a)) == traffic_path_key(str_from(pair->b)),
                     pair->same);
}

START_TEST(a_caller_is_a_credential_or_its_key_id)
{
    uint64_t a = caller_key(callers[_i].a), b = caller_key(callers[_i].b);
    ck_assert(a != 0 && b != 0);
    ck_assert_int_eq(a == b, callers[_i].same);
}

START_TEST(no_credential_is_no_caller)
{
    ck_assert_uint_eq(caller_key("Cookie: a\r\nProxy-Authorization: Basic YTpi"), 0);
    ck_assert_uint_eq(caller_key("Authorization:\r\nX-Api-Key:"), 0);
}

/* The test runs its own program again, with its key in the environment for that to compare. */
START_TEST(another_process_has_another_key_for_a_caller)
{
    char key[32];
    snprintf(key, sizeof key, "%" PRIx64, caller_key("Api-Key: a"));
    const char *other = getenv(OTHER_KEY);
    if (other) {
        ck_assert_str_ne(key, other);
        return;
    }
    pid_t child = fork();
    if (child == 0) {
        setenv(OTHER_KEY, key, 1);
        execl("/proc/self/exe", "test_traffic_key", NULL);
        _exit(127);
    }
    int status = -1;
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, another_process_has_another_key_for_a_caller);
    if (getenv(OTHER_KEY)) {
        return;
    }
    tcase_add_loop_test(tests, words_and_ids_are_told_apart, 0, 2);
    tcase_add_loop_test(tests, random_tokens_are_ids, 0, COUNT_OF(tokens));
    tcase_add_loop_test(tests, a_route_is_three_segments_less_their_ids, 0, COUNT_OF(targets));
    tcase_add_loop_test(tests, a_caller_is_a_credential_or_its_key_id, 0, COUNT_OF(callers));
    tcase_add_test(tests, no_credential_is_no_caller);
}
