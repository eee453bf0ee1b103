/* URLs and origins. */
#include "fixture.h"

#include "http/url.h"

#include <stdio.h>

static const struct {
    const char *text, *origin, *authority, *path;
} valid[] = {
    {"http://a", "http://a:80", "a", ""},
    {"HTTPS://A_b.Example-1.com/C", "https://a_b.example-1.com:443", "A_b.Example-1.com", "/C"},
    {"http://a:/", "http://a:80", "a:", "/"},
    {"http://a:065535?b/@c", "http://a:65535", "a:065535", "?b/@c"},
    {"http://a./%2e/../\xc3\xa9", "http://a.:80", "a.", "/%2e/../\xc3\xa9"},
    {"http://[0:0::0001]", "http://[::1]:80", "[0:0::0001]", ""},
    {"http://[::FFFF:7f00:1]:8/", "http://[::ffff:127.0.0.1]:8", "[::FFFF:7f00:1]:8", "/"},
    {"unix:/run/A b.sock", "unix:/run/A b.sock", "localhost", ""},
    {"unix://///run/a", "unix:/run/a", "localhost", ""},
    {"unix:///run/a", "unix:/run/a", "localhost", ""},
};

static const struct {
    struct str text;
    const char *cause;
} invalid[] = {
    {STR_INIT(""), "must start with"},
    {STR_INIT("a:80"), "must start with"},
    {STR_INIT("ftp://a"), "must start with"},
    {STR_INIT("http:/a"), "must start with"},
    {STR_INIT("http:///a"), "missing"},
    {STR_INIT("http://:80"), "missing"},
    {STR_INIT("http://a:b@c"), "password"},
    {STR_INIT("http://a\\.b"), "only letters"},
    {STR_INIT("http://a#.b"), "only letters"},
    {STR_INIT("http://a%2eb"), "only letters"},
    {STR_INIT("http://a\0.b"), "only letters"},
    {STR_INIT("http://a..b"), "empty label"},
    {STR_INIT("http://.a"), "empty label"},
    {STR_INIT("http://a:0"), "port"},
    {STR_INIT("http://a:65536"), "port"},
    {STR_INIT("http://a:+80"), "port"},
    {STR_INIT("http://a:18446744073709551696"), "port"},
    {STR_INIT("http://::1"), "brackets"},
    {STR_INIT("http://[::1"), "closing"},
    {STR_INIT("http://[::1]80"), "only a port"},
    {STR_INIT("http://[]"), "not valid"},
    {STR_INIT("http://[127.0.0.1]"), "not valid"},
    {STR_INIT("http://[::1\0a]"), "not valid"},
    {STR_INIT("http://[fe80::1%25lo]"), "not valid"},
    {STR_INIT("http://a/b c"), "space"},
    {STR_INIT("http://a/\r\nX:1"), "control"},
    {STR_INIT("unix:a.sock"), "absolute"},
    {STR_INIT("unix:/a\0b"), "control"},
};

START_TEST(a_url_has_one_origin_and_keeps_its_other_bytes)
{
    struct url url;
    char text[ORIGIN_TEXT_SIZE];
    ck_assert_pstr_eq(url_parse(&url, str_from(valid[_i].text)), NULL);
    ck_assert_str_eq(origin_format(&url.origin, text).ptr, valid[_i].origin);
    ASSERT_STR(url.authority, valid[_i].authority);
    ASSERT_STR(url.path, valid[_i].path);
}

START_TEST(a_bad_url_is_refused_with_its_cause)
{
    struct url url;
    const char *cause = url_parse(&url, invalid[_i].text);
    ck_assert_msg(cause && strstr(cause, invalid[_i].cause), "%s", cause ? cause : "accepted");
}

START_TEST(the_longest_name_and_socket_path_fit)
{
    const char *start = _i ? "unix:/" : "https://";
    int most = _i ? 106 : 254;
    struct url url;
    char text[ORIGIN_TEXT_SIZE];
    snprintf(text, sizeof text, "%s%0*d", start, most + 1, 0);
    ck_assert_ptr_nonnull(url_parse(&url, str_from(text)));
    snprintf(text, sizeof text, "%s%0*d%s", start, most, 0, _i ? "" : ":65535");
    ck_assert_ptr_null(url_parse(&url, str_from(text)));
    char formatted[ORIGIN_TEXT_SIZE];
    ck_assert_str_eq(origin_format(&url.origin, formatted).ptr, text);
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_url_has_one_origin_and_keeps_its_other_bytes, 0, COUNT_OF(valid));
    tcase_add_loop_test(tests, a_bad_url_is_refused_with_its_cause, 0, COUNT_OF(invalid));
    tcase_add_loop_test(tests, the_longest_name_and_socket_path_fit, 0, 2);
}
