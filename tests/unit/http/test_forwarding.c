/* What the parser makes of a message, and the exact bytes that the next hop gets. */
#include "fixture.h"
#include "message.h"

#include "h1/encode.h"

#include <stdlib.h>

#define GET "GET / HTTP/1.1\r\nHost: a\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define EMPTY "Content-Length: 0\r\n\r\n"

/* clang-format off */
static const struct {
    enum message_kind kind;
    const char *received, *sent; /* NULL: unchanged */
} forwarded[] = {
    {MESSAGE_REQUEST, "PURGE /a/../%2f//b?c=%zz|\xc3\xa9 HTTP/1.1\r\nHost: a\r\n\r\n", NULL},
    {MESSAGE_REQUEST, GET "x-a: 1\r\nX-B: \r\nX-A: 2\r\n\r\n", NULL},
    {MESSAGE_REQUEST, "\r\n\nGET / HTTP/1.9\r\nX:\t1 \r\nhost:a\r\n\r\n", GET "X: 1\r\n\r\n"},
    {MESSAGE_REQUEST, GET "Connection: x-a,, Via\r\nX-A: 1\r\nVia: b\r\nKeep-Alive: 1\r\nUpgrade: c\r\n"
     "Proxy-Authorization: d\r\nProxy-Connection: e\r\nTE: gzip\r\nX-B: 2\r\n\r\n", GET "X-B: 2\r\n\r\n"},
    {MESSAGE_REQUEST, GET "Connection: Host, Content-Length\r\nContent-Length: 1\r\n\r\na",
     GET "Content-Length: 1\r\n\r\na"},
    {MESSAGE_REQUEST, GET "Connection: Transfer-Encoding\r\n" CHUNKED "0\r\n\r\n", GET CHUNKED "0\r\n\r\n"},
    {MESSAGE_REQUEST, GET "Content-Length: 01, 1\r\nContent-Length: 1\r\n\r\na", GET "Content-Length: 1\r\n\r\na"},
    {MESSAGE_REQUEST, GET "TE: gzip, Trailers\r\n\r\n", GET "TE: trailers\r\nConnection: TE\r\n\r\n"},
    {MESSAGE_REQUEST, GET "Upgrade: websocket\r\nConnection: Upgrade\r\n\r\n", NULL},
    {MESSAGE_REQUEST, GET "Upgrade: h2c\r\nHTTP2-Settings: a\r\nConnection: Upgrade, HTTP2-Settings\r\n\r\n", NULL},
    {MESSAGE_REQUEST, "GET / HTTP/1.0\r\nHost: a\r\nUpgrade: b\r\nConnection: Upgrade\r\n\r\n", GET "\r\n"},
    {MESSAGE_REQUEST, GET CHUNKED "00A ;a=\"b\"\r\n0123456789\r\n1\t\r\na\r\n00;z\r\n\r\n",
     GET CHUNKED "b\r\n0123456789a\r\n0\r\n\r\n"},
    {MESSAGE_REQUEST, GET CHUNKED "0\r\nDigest: a\r\nContent-Length: 1\r\nHost: b\r\nConnection: c\r\n\r\n",
     GET CHUNKED "0\r\nDigest: a\r\n\r\n"},
    {MESSAGE_REQUEST, GET "Transfer-Encoding: gzip\r\n" CHUNKED "0\r\n\r\n",
     GET "Transfer-Encoding: gzip, chunked\r\n\r\n0\r\n\r\n"},
    {MESSAGE_RESPONSE, "HTTP/1.0 200 OK\nX: a\n\nbody", OK "X: a\r\n" CHUNKED "4\r\nbody\r\n0\r\n\r\n"},
    {MESSAGE_RESPONSE, "HTTP/1.1 999\r\n" EMPTY, "HTTP/1.1 999 \r\n" EMPTY},
    {MESSAGE_RESPONSE, OK "X \t: a\r\n" EMPTY, OK "X: a\r\n" EMPTY},
    {MESSAGE_RESPONSE, OK "X: a\r\n b\n\tc\r\n" EMPTY, OK "X: a   b \tc\r\n" EMPTY},
    {MESSAGE_RESPONSE, OK "Transfer-Encoding: identity\r\n\r\n", OK CHUNKED "0\r\n\r\n"},
    {MESSAGE_RESPONSE, OK "Transfer-Encoding: deflate, gzip\r\n\r\n",
     OK "Transfer-Encoding: deflate, gzip, chunked\r\n\r\n0\r\n\r\n"},
    {MESSAGE_RESPONSE, "HTTP/1.1 304 Same\r\nContent-Length: 5\r\n\r\n", NULL},
    {MESSAGE_RESPONSE, "HTTP/1.1 204 None\r\nContent-Length: 5\r\n\r\n", "HTTP/1.1 204 None\r\n\r\n"},
    {MESSAGE_RESPONSE, "HTTP/1.1 103 Hints\r\nLink: a\r\n" CHUNKED, "HTTP/1.1 103 Hints\r\nLink: a\r\n\r\n"},
    {MESSAGE_RESPONSE, "HTTP/1.1 101 Go\r\nUpgrade: a\r\nConnection: Upgrade\r\n\r\n", NULL},
    {MESSAGE_RESPONSE, "HTTP/1.1 426 No\r\nUpgrade: a\r\nContent-Length: 0\r\nConnection: Upgrade\r\n\r\n", NULL},
    {MESSAGE_RESPONSE, OK "Upgrade: h2\r\nConnection: Upgrade\r\n" EMPTY, OK EMPTY},
    {MESSAGE_ANSWER_TO_HEAD, OK "Content-Length: 5, 5\r\n\r\n", OK "Content-Length: 5\r\n\r\n"},
    {MESSAGE_ANSWER_TO_HEAD, OK "Content-Length: 5\r\n" CHUNKED, OK "\r\n"},
};

static const struct {
    const char *lines;
    bool keep_alive;
} persistence[] = {
    {GET "X: 1", true},
    {GET "Connection: a\r\nConnection: b, CLOSE", false},
    {GET "Connection: keep-alive, close", false},
    {GET "Connection: closed", true},
    {GET "Proxy-Connection: close", false},
    {"GET / HTTP/1.0", false},
    {"GET / HTTP/1.0\r\nConnection: Keep-Alive", true},
    {"GET http://a/ HTTP/1.0\r\nConnection: keep-alive\r\nProxy-Connection: keep-alive", false},
    {OK "Content-Length: 1", true},
    {OK "Connection: keep-alive", false},
    {"HTTP/1.0 200 OK\r\nContent-Length: 1", false},
    {"HTTP/1.0 200 OK\r\nContent-Length: 1\r\nConnection: keep-alive", true},
    {"HTTP/1.1 204 None\r\nContent-Length: 0", true},
    {"HTTP/1.1 204 None\r\nContent-Length: 1", false},
    {"HTTP/1.1 304 Same\r\nTransfer-Encoding: chunked", true},
};

static const struct {
    int status, peer_version;
    int64_t body_length;
    bool last;
    const char *sent;
} own_responses[] = {
    {200, 11, 0, true, "HTTP/1.1 200 \r\nContent-Length: 0\r\nConnection: close\r\n\r\n"},
    {200, 10, 2, false, "HTTP/1.1 200 \r\nContent-Length: 2\r\nConnection: keep-alive\r\n\r\n"},
    {200, 10, BODY_UNKNOWN, false, "HTTP/1.1 200 \r\nConnection: close\r\n\r\n"},
    {100, 11, BODY_NONE, true, "HTTP/1.1 100 \r\n\r\n"},
};
/* clang-format on */

START_TEST(the_next_hop_gets_these_bytes)
{
    struct str received = str_from(forwarded[_i].received);
    struct message message = message_read(forwarded[_i].kind, received, NULL);
    ck_assert_int_eq(message.verdict, H1_COMPLETE);
    ck_assert_uint_eq(message.length, received.len);
    struct str sent = message_forward(&message);
    ck_assert_str_eq(sent.ptr, forwarded[_i].sent ? forwarded[_i].sent : received.ptr);
    free((char *)sent.ptr);
    message_fini(&message);
}

START_TEST(a_connection_persists_only_when_it_may)
{
    ck_assert_int_eq(head_from("%s", persistence[_i].lines)->keep_alive,
                     persistence[_i].keep_alive);
}

START_TEST(a_response_says_what_becomes_of_the_connection)
{
    struct outgoing response = {.status = own_responses[_i].status,
                                .body_length = own_responses[_i].body_length,
                                .last = own_responses[_i].last};
    char text[512] = "";
    h1_encode_response(text, &response, own_responses[_i].peer_version);
    ck_assert_str_eq(text, own_responses[_i].sent);
}

START_TEST(the_sender_can_drop_and_add_fields_and_rewrite_the_target)
{
    struct field retry = field_make(FIELD_RETRYD_RETRY, STR("2"));
    struct outgoing request = {
        .source = head_from(GET "retryd-retry: 9\r\nX: 1\r\nRetryd-Retry: 8"),
        .method = STR("PUT"),
        .target = {STR("/v1"), STR("/"), STR("?q")},
        .authority = STR("b:81"),
        .body_length = INT64_MAX,
        .last = true,
        .dropped = FIELD_BIT(FIELD_RETRYD_RETRY),
        .added = &retry,
        .added_count = 1,
    };
    char text[512] = "";
    ck_assert_uint_le(h1_encode_request(text, &request), h1_head_bound(&request));
    ck_assert_str_eq(text, "PUT /v1/?q HTTP/1.1\r\nHost: b:81\r\nX: 1\r\nRetryd-Retry: 2\r\n"
                           "Content-Length: 9223372036854775807\r\nConnection: close\r\n\r\n");
}

START_TEST(a_field_that_connection_names_is_not_acted_on)
{
    const struct head *head = head_from(GET "Connection: idempotency-key\r\nIdempotency-Key: a");
    ck_assert(!head_has(head, FIELD_IDEMPOTENCY_KEY));
    ck_assert_ptr_null(head_value(head, FIELD_IDEMPOTENCY_KEY).ptr);
}

START_TEST(each_known_field_is_found_by_its_name_in_any_case)
{
    char name[32] = "";
    struct str known = field_make(_i, STR("")).name;
    ck_assert_int_eq(field_id_for(known), _i);
    for (size_t i = 0; i < known.len; i++) {
        name[i] = (char)(known.ptr[i] >= 'A' ? known.ptr[i] ^ ('a' - 'A') : known.ptr[i]);
    }
    ck_assert_int_eq(field_id_for(str_from(name)), _i);
    name[known.len - 1] = '_';
    ck_assert_int_eq(field_id_for(str_from(name)), FIELD_OTHER);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_next_hop_gets_these_bytes, 0, COUNT_OF(forwarded));
    tcase_add_loop_test(tests, a_connection_persists_only_when_it_may, 0, COUNT_OF(persistence));
    tcase_add_loop_test(tests, a_response_says_what_becomes_of_the_connection, 0,
                        COUNT_OF(own_responses));
    tcase_add_test(tests, the_sender_can_drop_and_add_fields_and_rewrite_the_target);
    tcase_add_test(tests, a_field_that_connection_names_is_not_acted_on);
    tcase_add_loop_test(tests, each_known_field_is_found_by_its_name_in_any_case, FIELD_OTHER + 1,
                        FIELD_ID_COUNT);
}
