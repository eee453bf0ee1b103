/* Which downloads can be resumed, and which answers continue them. */
#include "fixture.h"

#include "http/range.h"

#define WHOLE "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n"
#define PART "HTTP/1.1 206 Part\r\nContent-Length: 60\r\n"
#define TAG "ETag: \"a\"\r\n"
#define REST "Content-Range: bytes 40-99/100"
#define NOON "Sun, 04 Jan 2026 12:00:00 GMT"
#define MODIFIED "Last-Modified: " NOON "\r\n"
#define LATER "Date: Sun, 04 Jan 2026 12:01:00 GMT"

static const struct {
    const char *fields, *validator;
} validators[] = {
    {TAG LATER, "\"a\""},
    {TAG MODIFIED LATER, "\"a\""},
    {MODIFIED LATER, NOON},
    {MODIFIED "Date: Mon, 04 Jan 2027 12:00:00 GMT", NOON},
    {MODIFIED "Date: Sun, 04 Jan 2026 12:00:59 GMT", ""},
    {MODIFIED "Date: Sun, 04 Jan 2026 11:00:00 GMT", ""},
    {MODIFIED "Date: today", ""},
    {MODIFIED "X: 1", ""},
    {"Last-Modified: long ago\r\n" LATER, ""},
    {"ETag: W/\"a\"\r\n" MODIFIED LATER, ""},
    {"ETag: a", ""},
    {"ETag: \"", ""},
    {LATER, ""},
};

static const struct {
    const char *method, *response;
    bool resumable;
} downloads[] = {
    {"GET", WHOLE "ETag: \"a\"", true},
    {"GET", WHOLE MODIFIED LATER, true},
    {"POST", WHOLE MODIFIED LATER, false},
    {"POST", WHOLE "ETag: \"a\"", false},
    {"GET", WHOLE LATER, false},
    {"GET", PART TAG REST, false},
    {"GET", "HTTP/1.1 200 OK\r\n" TAG "Transfer-Encoding: chunked", false},
};

/* Each answers a request for all from byte 40 of WHOLE TAG. */
static const struct {
    const char *response;
    bool continues;
} answers[] = {
    {PART TAG REST, true},
    {PART TAG "Content-Range: BYTES 040-99/100\r\nContent-Type: text/plain", true},
    {WHOLE TAG REST, false},
    {"HTTP/1.1 200 OK\r\nContent-Length: 60\r\n" TAG REST, false},
    {PART REST, false},
    {PART "ETag: \"b\"\r\n" REST, false},
    {PART "ETag: \"A\"\r\n" REST, false},
    {PART "ETag: W/\"a\"\r\n" REST, false},
    {PART "ETag: \"a\"", false},
    {PART TAG "Content-Range: bytes 39-98/100", false},
    {PART TAG "Content-Range: bytes 41-99/100", false},
    {PART TAG "Content-Range: bytes 40-98/100", false},
    {PART TAG "Content-Range: bytes 40-99/101", false},
    {PART TAG "Content-Range: bytes 40-99/*", false},
    {PART TAG "Content-Range: bytes 40-99", false},
    {PART TAG "Content-Range: bytes */100", false},
    {PART TAG "Content-Range: items 40-99/100", false},
    {PART TAG REST "\r\nContent-Encoding: gzip", false},
    {PART TAG REST "\r\nContent-Type: multipart/byteranges; boundary=a", false},
    {"HTTP/1.1 206 Part\r\nContent-Length: 59\r\n" TAG REST, false},
    {"HTTP/1.1 206 Part\r\n" TAG REST, false},
};

START_TEST(only_a_download_that_can_be_told_from_another_is_resumed)
{
    ck_assert_int_eq(range_may_resume(head_from("%s / HTTP/1.0", downloads[_i].method),
                                      head_from("%s", downloads[_i].response)),
                     downloads[_i].resumable);
}

START_TEST(only_the_exact_rest_continues_it)
{
    ck_assert_int_eq(
        range_continues(head_from(WHOLE "ETag: \"a\""), 40, head_from("%s", answers[_i].response)),
        answers[_i].continues);
}

START_TEST(the_validator_is_a_strong_tag_or_a_settled_date)
{
    ASSERT_STR(range_validator(head_from(WHOLE "%s", validators[_i].fields)),
               validators[_i].validator);
}

START_TEST(a_download_with_no_tag_continues_only_under_the_same_date)
{
    const char *first = WHOLE MODIFIED LATER;
    ck_assert(range_continues(head_from("%s", first), 40, head_from(PART MODIFIED REST)));
    ck_assert(!range_continues(head_from("%s", first), 40, head_from(PART REST)));
    ck_assert(
        !range_continues(head_from("%s", first), 40,
                         head_from(PART "Last-Modified: Sun, 04 Jan 2026 12:00:01 GMT\r\n" REST)));
    ck_assert(!range_continues(head_from(WHOLE MODIFIED "Date: " NOON), 40,
                               head_from(PART MODIFIED REST)));
}

START_TEST(a_date_does_not_stand_in_for_a_tag)
{
    ck_assert(
        !range_continues(head_from(WHOLE TAG MODIFIED LATER), 40, head_from(PART MODIFIED REST)));
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_validator_is_a_strong_tag_or_a_settled_date, 0,
                        COUNT_OF(validators));
    tcase_add_test(tests, a_download_with_no_tag_continues_only_under_the_same_date);
    tcase_add_test(tests, a_date_does_not_stand_in_for_a_tag);
    tcase_add_loop_test(tests, only_a_download_that_can_be_told_from_another_is_resumed, 0,
                        COUNT_OF(downloads));
    tcase_add_loop_test(tests, only_the_exact_rest_continues_it, 0, COUNT_OF(answers));
}
