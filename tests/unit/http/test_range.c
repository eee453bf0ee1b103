/* Which downloads can be resumed, and which answers continue them. */
#include "fixture.h"

#include "http/range.h"

#define WHOLE "HTTP/1.1 200 OK\r\nContent-Length: 100\r\n"
#define PART "HTTP/1.1 206 Part\r\nContent-Length: 60\r\n"
#define TAG "ETag: \"a\"\r\n"
#define REST "Content-Range: bytes 40-99/100"

static const struct {
    const char *method, *response;
    bool resumable;
} downloads[] = {
    {"GET", WHOLE "ETag: \"a\"", true},
    {"POST", WHOLE "ETag: \"a\"", false},
    {"GET", WHOLE "ETag: W/\"a\"", false},
    {"GET", WHOLE "ETag: a", false},
    {"GET", WHOLE "ETag: \"", false},
    {"GET", WHOLE "Last-Modified: Sun, 04 Jan 2026 12:00:00 GMT", false},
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
    ck_assert_int_eq(range_can_resume(head_from("%s / HTTP/1.0", downloads[_i].method),
                                      head_from("%s", downloads[_i].response)),
                     downloads[_i].resumable);
}

START_TEST(only_the_exact_rest_continues_it)
{
    ck_assert_int_eq(
        range_continues(head_from(WHOLE "ETag: \"a\""), 40, head_from("%s", answers[_i].response)),
        answers[_i].continues);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_a_download_that_can_be_told_from_another_is_resumed, 0,
                        COUNT_OF(downloads));
    tcase_add_loop_test(tests, only_the_exact_rest_continues_it, 0, COUNT_OF(answers));
}
