/* Addresses and ranges, as text and as values. No socket is opened. */
#include "../suite.h"

#include "base/address.h"

static struct error error;

static struct address parsed(const char *text)
{
    struct address address;
    ck_assert_msg(address_parse(&address, text, &error), "%s: %s", text, error.text);
    return address;
}

static bool holds(const char *range, const char *ip)
{
    struct cidr cidr;
    struct address address;
    ck_assert(cidr_parse(&cidr, range, &error) && address_from_ip(&address, ip, 80));
    return cidr_list_contains(&(struct cidr_list){&cidr, 1}, &address);
}

static bool covers(const char *bound, const char *address)
{
    struct address pair[] = {parsed(bound), parsed(address)};
    return address_covers(&pair[0], &pair[1]);
}

START_TEST(prints_canonical_forms)
{
    static const struct {
        const char *text, *canonical, *ip;
        bool loopback;
    } cases[] = {
        {"127.8.0.1:80", "127.8.0.1:80", "127.8.0.1", true},
        {"LocalHost:65535", "127.0.0.1:65535", "127.0.0.1", true},
        {"[0:0::1]:1", "[::1]:1", "::1", true},
        {"[::FFFF:127.0.0.1]:1", "[::ffff:127.0.0.1]:1", "127.0.0.1", true},
        {"UNIX:/run/x.sock", "unix:/run/x.sock", "unix", true},
        {"0.0.0.0:80", "0.0.0.0:80", "0.0.0.0", false},
        {"[::]:80", "[::]:80", "::", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char text[ADDRESS_TEXT_SIZE];
        struct address address = parsed(cases[i].text);
        ck_assert_str_eq(address_format(&address, text), cases[i].canonical);
        ck_assert_str_eq(address_format_ip(&address, text), cases[i].ip);
        ck_assert_int_eq(address_is_loopback(&address), cases[i].loopback);
    }
}

START_TEST(says_what_is_wrong_with_an_address)
{
    static const char *const cases[][2] = {
        {"3128", "host and a port"},
        {"[::1]", "host and a port"},
        {":80", "IP address"},
        {"::1:80", "brackets"},
        {"127.0.0.1:0", "1 to 65535"},
        {"127.0.0.1:65536", "1 to 65535"},
        {"example.com:80", "IP address"},
        {"010.0.0.1:80", "IP address"},
        {"127.1:80", "IP address"},
        {"http://127.0.0.1:80", "no scheme"},
        {"unix:", "path"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address address;
        ck_assert_msg(!address_parse(&address, cases[i][0], &error), "%s", cases[i][0]);
        ck_assert_msg(strstr(error.text, cases[i][1]), "%s: %s", cases[i][0], error.text);
    }
}

START_TEST(ranges_end_at_their_edges)
{
    ck_assert(holds("172.16.0.0/12", "172.31.255.255"));
    ck_assert(!holds("172.16.0.0/12", "172.32.0.0"));
    ck_assert(!holds("172.16.0.0/12", "172.15.255.255"));
    ck_assert(holds("10.1.2.3/8", "10.9.9.9"));
    ck_assert(holds("10.1.2.3", "10.1.2.3") && !holds("10.1.2.3", "10.1.2.2"));
    ck_assert(holds("0.0.0.0/0", "192.0.2.1") && !holds("0.0.0.0/0", "2001:db8::1"));
    ck_assert(holds("::/0", "192.0.2.1"));
    ck_assert(holds("::ffff:10.0.0.0/104", "10.0.0.1"));
}

START_TEST(the_unspecified_addresses_are_loopback)
{
    ck_assert(holds("127.0.0.0/8", "0.0.0.0") && holds("127.0.0.0/8", "::ffff:0.0.0.0"));
    ck_assert(holds("::1/128", "::"));
    ck_assert(!holds("10.0.0.0/8", "0.0.0.0"));
}

START_TEST(refuses_bad_ranges)
{
    const char *texts[] = {"", "10/8", "10.0.0.0/", "10.0.0.0/33", "::/129", "::/-1", "host/8"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct cidr cidr;
        ck_assert_msg(!cidr_parse(&cidr, texts[i], &error), "%s", texts[i]);
    }
}

START_TEST(a_wildcard_bind_covers_its_family_and_port)
{
    ck_assert(covers("0.0.0.0:80", "127.0.0.1:80") && covers("[::]:80", "[::1]:80"));
    ck_assert(!covers("127.0.0.1:80", "0.0.0.0:80") && !covers("0.0.0.0:80", "127.0.0.1:81"));
    ck_assert(!covers("[::]:80", "127.0.0.1:80"));
    ck_assert(covers("unix:/a", "unix:/a") && !covers("unix:/a", "unix:/b"));
}

void add_tests(TCase *tests)
{
    tcase_add_test(tests, prints_canonical_forms);
    tcase_add_test(tests, says_what_is_wrong_with_an_address);
    tcase_add_test(tests, ranges_end_at_their_edges);
    tcase_add_test(tests, the_unspecified_addresses_are_loopback);
    tcase_add_test(tests, refuses_bad_ranges);
    tcase_add_test(tests, a_wildcard_bind_covers_its_family_and_port);
}
