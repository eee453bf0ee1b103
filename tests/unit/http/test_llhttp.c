/* Compares framing with llhttp, an independent parser, on seeded samples. */
#include "fixture.h"
#include "generate.h"

#include <llhttp.h>
#include <stdlib.h>

enum {
    SAMPLES = 30000
};

struct reading {
    enum message_kind kind;
    bool complete;
    size_t length;
    struct sample body;
};

static int on_head(llhttp_t *parser)
{
    const struct reading *reading = parser->data;
    /* llhttp leaves these rules of RFC 9112, section 6.3, to its caller. */
    int status = parser->status_code;
    return reading->kind == MESSAGE_ANSWER_TO_HEAD ||
           (reading->kind == MESSAGE_RESPONSE && (status < 200 || status == 204 || status == 304));
}

static int on_body(llhttp_t *parser, const char *data, size_t length)
{
    struct sample *body = &((struct reading *)parser->data)->body;
    str_put(body->text + body->length, (struct str){data, length});
    body->length += length;
    return 0;
}

static int on_complete(llhttp_t *parser)
{
    ((struct reading *)parser->data)->complete = true;
    return HPE_PAUSED;
}

static void read_with_llhttp(struct reading *reading, enum message_kind kind, struct str input)
{
    static const llhttp_settings_t settings = {
        .on_headers_complete = on_head, .on_body = on_body, .on_message_complete = on_complete};
    *reading = (struct reading){.kind = kind, .length = input.len};
    llhttp_t parser;
    llhttp_init(&parser, kind == MESSAGE_REQUEST ? HTTP_REQUEST : HTTP_RESPONSE, &settings);
    parser.data = reading;
    llhttp_errno_t result = llhttp_execute(&parser, input.ptr, input.len);
    if (result == HPE_PAUSED) {
        reading->length = (size_t)(llhttp_get_error_pos(&parser) - input.ptr);
    } else if (result == HPE_OK) {
        llhttp_finish(&parser);
    }
}

/* False when llhttp does not accept the input. */
static bool compare(enum message_kind kind, struct str input, size_t length, struct str body)
{
    struct reading theirs;
    read_with_llhttp(&theirs, kind, input);
    ck_assert_msg(!theirs.complete ||
                      (theirs.length == length && str_equal(sample_text(&theirs.body), body)),
                  "we end at %zu and llhttp at %zu:\n%.*s", length, theirs.length, STR_ARGS(input));
    return theirs.complete;
}

START_TEST(both_parsers_agree_on_what_is_received_and_on_what_is_forwarded)
{
    struct rng rng = {1};
    int received = 0;
    int forwarded = 0;
    for (int i = 0; i < SAMPLES; i++) {
        struct sample sample;
        generate_odd(&rng, _i, &sample);
        struct message ours = message_read(_i, sample_text(&sample), NULL);
        if (ours.verdict == H1_COMPLETE) {
            received += compare(_i, sample_text(&sample), ours.length, ours.body);
            struct str sent = message_forward(&ours);
            forwarded += compare(_i, sent, sent.len, ours.body);
            free((char *)sent.ptr);
        }
        message_fini(&ours);
    }
    ck_assert_int_gt(received, SAMPLES / 10);
    ck_assert_int_ge(forwarded, received);
}

#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define OK "HTTP/1.1 200 OK\r\n"

/* The deliberate differences from llhttp 8.1 in its default mode. */
static const struct {
    enum message_kind kind;
    bool only_ours;
    const char *text;
} differences[] = {
    {MESSAGE_REQUEST, true, "QUERY / HTTP/1.1\r\nHost: a\r\n\r\n"},
    {MESSAGE_REQUEST, true, "GET / HTTP/1.2\r\nHost: a\r\n\r\n"},
    {MESSAGE_REQUEST, true, POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\na"},
    {MESSAGE_RESPONSE, true, OK "X: a\nY: b\n\n"},
    {MESSAGE_RESPONSE, true, OK "Transfer-Encoding: chunked\r\n\r\n1\na\n0\n\n"},
    {MESSAGE_RESPONSE, true, OK "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n0\r\n\r\n"},
    {MESSAGE_REQUEST, false, "GET / HTTP/1.1\r\n\r\n"},
    {MESSAGE_REQUEST, false, POST "Host: b\r\n\r\n"},
    {MESSAGE_REQUEST, false, "GET /\r\n\r\n"},
    {MESSAGE_REQUEST, false, "GET  / HTTP/1.1\nHost: a\r\n\r\n"},
    {MESSAGE_REQUEST, false, POST "X: a\r\n b\r\n\r\n"},
    {MESSAGE_REQUEST, false, POST "Transfer-Encoding: cow, chunked\r\n\r\n0\r\n\r\n"},
    {MESSAGE_REQUEST, false, "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n"},
    {MESSAGE_RESPONSE, false, OK "Transfer-Encoding: chunked\t\r\n\r\n"},
    {MESSAGE_RESPONSE, false, OK "Transfer-Encoding: chunked,\r\n\r\n"},
    {MESSAGE_RESPONSE, false, OK "Transfer-Encoding: chunked, gzip\r\n\r\n"},
};

START_TEST(only_one_parser_accepts)
{
    struct str text = str_from(differences[_i].text);
    struct message ours = message_read(differences[_i].kind, text, NULL);
    struct reading theirs;
    read_with_llhttp(&theirs, differences[_i].kind, text);
    ck_assert_int_eq(ours.verdict == H1_COMPLETE, differences[_i].only_ours);
    ck_assert_int_eq(theirs.complete, !differences[_i].only_ours);
    message_fini(&ours);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, both_parsers_agree_on_what_is_received_and_on_what_is_forwarded, 0,
                        MESSAGE_KIND_COUNT);
    tcase_add_loop_test(tests, only_one_parser_accepts, 0, COUNT_OF(differences));
}
