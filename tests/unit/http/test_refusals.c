/* Messages that two readers could take differently, and messages past a limit. */
#include "fixture.h"
#include "message.h"

#include "h1/body.h"

#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define OK "HTTP/1.1 200 OK\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define EMPTY_CHUNKS "\r\n\r\n0\r\n\r\n"

/* Each follows a sound start line. */
static const struct str from_either_side[] = {
    STR_INIT("Content-Length: 5\r\nTransfer-Encoding: gzip" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: identity\r\nContent-Length: 5" EMPTY_CHUNKS),
    STR_INIT("Content-Length: 5\r\nContent-Length: 4" EMPTY_CHUNKS),
    STR_INIT("Content-Length: 5, 4" EMPTY_CHUNKS),
    STR_INIT("Content-Length: 5," EMPTY_CHUNKS),
    STR_INIT("Content-Length: ,5" EMPTY_CHUNKS),
    STR_INIT("Content-Length:" EMPTY_CHUNKS),
    STR_INIT("Content-Length: +5" EMPTY_CHUNKS),
    STR_INIT("Content-Length: -1" EMPTY_CHUNKS),
    STR_INIT("Content-Length: 0x5" EMPTY_CHUNKS),
    STR_INIT("Content-Length: 5.0" EMPTY_CHUNKS),
    STR_INIT("Content-Length: 0 5" EMPTY_CHUNKS),
    STR_INIT("Content-Length: 9223372036854775808" EMPTY_CHUNKS),
    STR_INIT("Content-Length: 18446744073709551621" EMPTY_CHUNKS),
    STR_INIT("Content-Length : 5" EMPTY_CHUNKS),
    STR_INIT("Content-Length:\r\n 5" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding : chunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding\t: chunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding:\r\n chunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding:" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked," EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked\t " EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: ,chunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked\r\nTransfer-Encoding:" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: gzip, identity" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: xchunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: \"chunked\"" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked;a=b" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: \vchunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked\xa0" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: cow, chunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: identity, chunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked, identity" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked, gzip" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked, chunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked" EMPTY_CHUNKS),
    STR_INIT("Transfer-Encoding: gzip\r\nTransfer-Encoding: gzip, chunked" EMPTY_CHUNKS),
    STR_INIT(" Transfer-Encoding: chunked" EMPTY_CHUNKS),
    STR_INIT("X: a\rTransfer-Encoding: chunked" EMPTY_CHUNKS),
    STR_INIT("X: a\r\r\n\r\n"),
    STR_INIT("X: a\0b\r\n\r\n"),
    STR_INIT("X: well past the first word \x7f of the value\r\n\r\n"),
    STR_INIT("X\0: a\r\n\r\n"),
    STR_INIT("X Y: a\r\n\r\n"),
    STR_INIT(": a\r\n\r\n"),
    STR_INIT("X\r\n\r\n"),
    STR_INIT(CHUNKED "\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED " 1\r\na\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED "+1\r\na\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED "0x1\r\na\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED "0_1\r\na\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED "0 1\r\na\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED "\n0\r\n\r\n"),
    STR_INIT(CHUNKED "1\ra\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED "1;a=\"\r\"\r\na\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED "1\r\nabc0\r\n\r\n"),
    STR_INIT(CHUNKED "8000000000000000\r\n"),
    STR_INIT(CHUNKED "10000000000000001\r\na\r\n0\r\n\r\n"),
    STR_INIT(CHUNKED "0\r\nX: a\r\n b\r\n\r\n"),
    STR_INIT(CHUNKED "0\r\nGET /hidden HTTP/1.1\r\n\r\n"),
};

/* Each follows a sound start line too, and has the body "a". */
static const char *const repaired_in_a_response[] = {
    "Content-Length: 5\r\n" CHUNKED "1\r\na\r\n0\r\n\r\n",
    "Transfer-Encoding: chunked\r\nContent-Length: 0\r\n\r\n1\r\na\r\n0\r\n\r\n",
    CHUNKED "1\na\r\n0\r\n\r\n",
    CHUNKED "1 \na\r\n0\r\n\r\n",
    CHUNKED "1;b\na\r\n0\r\n\r\n",
    CHUNKED "1\r\na\n0\r\n\r\n",
    CHUNKED "1\r\na\r\n0\n\r\n",
    CHUNKED "1\r\na\r\n0\r\n\n",
    CHUNKED "1\r\na\r\n0\r\nX: a\n\r\n",
};

static const struct {
    enum message_kind kind;
    enum h1_verdict verdict;
    const char *text;
} from_one_side[] = {
    {MESSAGE_REQUEST, H1_MALFORMED, POST "Transfer-Encoding: gzip\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, POST "Transfer-Encoding: identity\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, POST "X: a\r\n b\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, POST "X : a\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, POST "X: a\nY: b\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, POST "\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, POST CHUNKED "1;a\nb\r\na\r\n0\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, POST "Host: a\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET / HTTP/1.1\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET / HTTP/1.1\r\nHost: a b\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET / HTTP/1.1\r\nHost: a@b\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET / HTTP/1.1\r\nHost: a/b\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "POST / HTTP/1.0\r\n" CHUNKED "0\r\n\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "CONNECT a:1 HTTP/1.0\r\nContent-Length: 1\r\n\r\na"},
    {MESSAGE_REQUEST, H1_MALFORMED, "\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n\r\n" POST "\r\n"},
    {MESSAGE_RESPONSE, H1_MALFORMED, "HTTP/1.0 200 OK\r\n" CHUNKED "0\r\n\r\n"},
    {MESSAGE_ANSWER_TO_HEAD, H1_MALFORMED, OK "Content-Length: 1, 2\r\n\r\n"},

    /* These have not ended: a peer that speaks something else must not be waited for. */
    {MESSAGE_REQUEST, H1_MALFORMED, "\x16\x03\x01"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET /\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET  / HTTP/1.1\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET /a b HTTP/1.1\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET /\t HTTP/1.1\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET / HTTP/1.1 \r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET / http/1.1\r\n"},
    {MESSAGE_REQUEST, H1_MALFORMED, "GET / HTTP/1.1\n"},
    {MESSAGE_REQUEST, H1_BAD_VERSION, "PRI * HTTP/2.0\r\n"},
    {MESSAGE_RESPONSE, H1_MALFORMED, "SSH-"},
    {MESSAGE_RESPONSE, H1_MALFORMED, "HTTP/1.1 20 OK\r\n"},
    {MESSAGE_RESPONSE, H1_MALFORMED, "HTTP/1.1 099 OK\r\n"},
    {MESSAGE_RESPONSE, H1_MALFORMED, "HTTP/1.1 2000 OK\r\n"},
    {MESSAGE_RESPONSE, H1_MALFORMED, "HTTP/1.1 200 O\rK\r\n"},
    {MESSAGE_RESPONSE, H1_BAD_VERSION, "HTTP/2.0 200 OK\r\n"},
};

/* The verdict, which must be the same whole and in pieces. */
static enum h1_verdict verdict_on(enum message_kind kind, struct str text)
{
    const char *fault = message_find_fault(kind, text, &(struct rng){text.len});
    ck_assert_msg(!fault, "%s", fault);
    struct message message = message_read(kind, text, NULL);
    message_fini(&message);
    return message.verdict;
}

START_TEST(ambiguous_framing_is_refused_from_either_side)
{
    const struct str starts[] = {
        [MESSAGE_REQUEST] = STR(POST),
        [MESSAGE_RESPONSE] = STR(OK),
    };
    for (size_t kind = 0; kind < COUNT_OF(starts); kind++) {
        char text[256];
        char *end = str_put(str_put(text, starts[kind]), from_either_side[_i]);
        ck_assert_int_eq(verdict_on(kind, (struct str){text, (size_t)(end - text)}), H1_MALFORMED);
    }
}

START_TEST(loose_framing_is_refused_in_a_request_and_repaired_in_a_response)
{
    char text[256];
    stpcpy(stpcpy(text, POST), repaired_in_a_response[_i]);
    ck_assert_int_eq(verdict_on(MESSAGE_REQUEST, str_from(text)), H1_MALFORMED);
    stpcpy(stpcpy(text, OK), repaired_in_a_response[_i]);
    ck_assert_int_eq(verdict_on(MESSAGE_RESPONSE, str_from(text)), H1_COMPLETE);
    struct message response = message_read(MESSAGE_RESPONSE, str_from(text), NULL);
    ck_assert(str_equal(response.body, STR("a")) && response.length == strlen(text));
    message_fini(&response);
}

START_TEST(a_malformed_message_is_refused)
{
    ck_assert_int_eq(verdict_on(from_one_side[_i].kind, str_from(from_one_side[_i].text)),
                     from_one_side[_i].verdict);
}

/* `most` repeats of `unit` are within the limit, and one more is not. */
static const struct {
    const char *start, *unit, *end;
    size_t most;
    enum h1_verdict verdict;
} limits[] = {
    {POST "X:", "a", "\r\n\r\n", MESSAGE_MAX_HEAD - (sizeof POST "X:\r\n\r\n" - 1), H1_TOO_LARGE},
    {POST, "X:\r\n", "\r\n", H1_MAX_FIELDS - 1, H1_TOO_LARGE},
    {POST "Connection:", "a,", "\r\n\r\n", 128, H1_MALFORMED},
    {POST CHUNKED "0;", "a", "\r\n\r\n", H1_MAX_CHUNK_LINE - (sizeof "0;\r\n" - 1), H1_MALFORMED},
    {POST CHUNKED, "0", "\r\n\r\n", H1_MAX_CHUNK_LINE - (sizeof "\r\n" - 1), H1_MALFORMED},
    {POST CHUNKED "0\r\nX:", "a", "\r\n\r\n", MESSAGE_MAX_HEAD - (sizeof "X:\r\n\r\n" - 1),
     H1_TOO_LARGE},
};

START_TEST(each_limit_is_exact)
{
    static char text[2 * MESSAGE_MAX_HEAD];
    for (size_t count = limits[_i].most; count <= limits[_i].most + 1; count++) {
        char *end = stpcpy(text, limits[_i].start);
        for (size_t i = 0; i < count; i++) {
            end = stpcpy(end, limits[_i].unit);
        }
        stpcpy(end, limits[_i].end);
        struct message message = message_read(MESSAGE_REQUEST, str_from(text), &(struct rng){1});
        ck_assert_int_eq(message.verdict,
                         count == limits[_i].most ? H1_COMPLETE : limits[_i].verdict);
        message_fini(&message);
    }
}

START_TEST(a_head_is_refused_as_soon_as_it_fills_the_limit)
{
    struct str text = STR(POST "X: unfinished");
    ck_assert_int_eq(h1_parse_request(text, text.len + 1, &(uint32_t){0}).verdict, H1_INCOMPLETE);
    ck_assert_int_eq(h1_parse_request(text, text.len, &(uint32_t){0}).verdict, H1_TOO_LARGE);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, ambiguous_framing_is_refused_from_either_side, 0,
                        COUNT_OF(from_either_side));
    tcase_add_loop_test(tests, loose_framing_is_refused_in_a_request_and_repaired_in_a_response, 0,
                        COUNT_OF(repaired_in_a_response));
    tcase_add_loop_test(tests, a_malformed_message_is_refused, 0, COUNT_OF(from_one_side));
    tcase_add_loop_test(tests, each_limit_is_exact, 0, COUNT_OF(limits));
    tcase_add_test(tests, a_head_is_refused_as_soon_as_it_fills_the_limit);
}
