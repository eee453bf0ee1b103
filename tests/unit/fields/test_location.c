/* Which redirects point into an upstream. */
#include "../http/fixture.h"

#include "http/location.h"

#define ROOT "http://app.test"
#define API "https://app.test:8443/api"

/* `rest` is NULL where the Location must be left alone. */
static const struct {
    const char *upstream, *location, *rest;
} cases[] = {
    {ROOT, ROOT "/new?a=%2F#top", "/new?a=%2F#top"},
    {ROOT, "HTTP://App.Test:80/New", "/New"},
    {ROOT ":80/", ROOT "/new", "/new"},
    {ROOT, ROOT, ""},
    {ROOT, ROOT "?a", "?a"},
    {ROOT, ROOT "#a", "#a"},
    {ROOT, "//app.test/new", "/new"},
    {ROOT, "/", "/"},
    {ROOT, "/a b", "/a b"},
    {"https://app.test", "https://app.test:443/a", "/a"},
    {"http://[::1]:81", "http://[0:0::1]:81/a", "/a"},
    {"unix:/run/app.sock", "http://localhost/a", "/a"},
    {"unix:/run/app.sock", "/a", "/a"},
    {API, API "/a", "/a"},
    {API "/", API "/a", "/a"},
    {API, "//app.test:8443/api/", "/"},
    {API, "/api", ""},
    {API, "/api?to=//b/../..", "?to=//b/../.."},
    {API, "/api#/../..", "#/../.."},
    {API, "/api/a//b", "/a//b"},
    {API, "/api/a/./../b", "/a/./../b"},
    {API, "/api/.../..a/.well-known", "/.../..a/.well-known"},
    /* Another origin. */
    {ROOT, "https://app.test/a", NULL},
    {ROOT, "https://app.test:80/a", NULL},
    {ROOT, "ftp://app.test/a", NULL},
    {ROOT, ROOT ":81/a", NULL},
    {ROOT, ROOT ".other.test/a", NULL},
    {ROOT, ROOT "@other.test/a", NULL},
    {ROOT, ROOT "\\@other.test/a", NULL},
    {ROOT, "http://user@app.test/a", NULL},
    {ROOT, "//other.test/a", NULL},
    {ROOT, "///app.test/a", NULL},
    {API, "https://app.test/api", NULL},
    {"unix:/run/app.sock", "http://localhost:81/a", NULL},
    {"unix:/run/app.sock", "unix:/run/app.sock", NULL},
    /* Relative references need no help. */
    {ROOT, "", NULL},
    {ROOT, "new", NULL},
    {ROOT, "a//app.test/b", NULL},
    {ROOT, "?to=/a", NULL},
    {ROOT, "http:/a", NULL},
    /* Outside the prefix. */
    {API, "/", NULL},
    {API, "/apis", NULL},
    {API, "/API/a", NULL},
    {API, "/api%2Fa", NULL},
    {API, "https://app.test:8443", NULL},
    {API, "/api/..", NULL},
    {API, "/api/..?a", NULL},
    {API, "/api/./../a", NULL},
    {API, "/api/a/../../b/c", NULL},
    {API, "/api/a//../..", NULL},
    {API, "/api/%2e%2E/a", NULL},
    {API, "/api/.%2e/a", NULL},
    {API, "/api/a\\..\\..\\b", NULL},
    {API, "/api/.\t./a", NULL},
    /* What is left would name a host. */
    {API, "/api//other.test", NULL},
    {API, "/api/\\other.test", NULL},
    {API, "/api\\other.test", NULL},
    {API, "/api/\t/other.test", NULL},
    {ROOT, ROOT "//other.test", NULL},
    {ROOT, "/\\other.test", NULL},
};

START_TEST(only_a_location_inside_the_upstream_is_rewritten)
{
    struct url upstream;
    ck_assert_ptr_null(url_parse(&upstream, str_from(cases[_i].upstream)));
    struct str rest = STR("untouched");
    bool inside = location_rewrite(str_from(cases[_i].location), &upstream, &rest);
    ck_assert_msg(inside == (cases[_i].rest != NULL), "%s", cases[_i].location);
    ASSERT_STR(rest, cases[_i].rest ? cases[_i].rest : "untouched");
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, only_a_location_inside_the_upstream_is_rewritten, 0,
                        COUNT_OF(cases));
}
