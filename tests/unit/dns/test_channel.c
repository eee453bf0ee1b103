/* The channel's limits and settings. A stand-in takes the queries, and sends none. */
#include "../suite.h"

#include "dns/channel.h"

#include <ares.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

static struct {
    ares_addrinfo_callback on_reply;
    void *argument;
} sent[FAMILY_COUNT * CHANNEL_MAX_QUERIES];

static size_t sent_count;
static const char *resolv_conf;
static struct loop *test_loop;
static struct channel *tested;
static struct question questions[CHANNEL_MAX_QUERIES + 1];
static enum dns_status last_status;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's names */
FILE *__wrap_fopen(const char *path, const char *mode);
void __wrap_ares_getaddrinfo(ares_channel ares, const char *host, const char *service,
                             const struct ares_addrinfo_hints *hints,
                             ares_addrinfo_callback on_reply, void *argument);

FILE *__wrap_fopen(const char *path, const char *mode)
{
    (void)path;
    return fmemopen((char *)resolv_conf, strlen(resolv_conf), mode);
}

void __wrap_ares_getaddrinfo(ares_channel ares, const char *host, const char *service,
                             const struct ares_addrinfo_hints *hints,
                             ares_addrinfo_callback on_reply, void *argument)
{
    (void)ares;
    (void)host;
    (void)service;
    if (hints->ai_family != AF_UNSPEC) { /* which is for the hosts file */
        sent[sent_count].on_reply = on_reply;
        sent[sent_count++].argument = argument;
    }
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static void on_answer(struct question *question, const struct rrset sets[FAMILY_COUNT])
{
    (void)question;
    last_status = sets[0].status;
}

static bool stays_open(size_t index)
{
    questions[index] = (struct question){.host = "app.test.", .on_answer = on_answer};
    channel_ask(tested, &questions[index]);
    return questions[index].open;
}

static void reply_to_all(int status)
{
    for (; sent_count > 0; sent_count--) {
        sent[sent_count - 1].on_reply(sent[sent_count - 1].argument, status, 0, NULL);
    }
    while (questions[0].open) {
        loop_turn();
    }
}

static void set_up(void)
{
    unsetenv("LOCALDOMAIN");
    resolv_conf = "search a\n";
    test_loop = loop_new();
    loop_enter(test_loop);
    tested = channel_new(&(struct address_list){0}, NULL);
}

static void tear_down(void)
{
    sent_count = 0;
    channel_free(tested);
    loop_free(test_loop);
}

START_TEST(queries_are_bounded)
{
    for (size_t i = 0; i < CHANNEL_MAX_QUERIES; i++) {
        ck_assert(stays_open(i));
    }
    ck_assert(!stays_open(CHANNEL_MAX_QUERIES));
    ck_assert_int_eq(last_status, DNS_SHORTAGE);
    reply_to_all(ARES_ETIMEOUT);
    ck_assert_int_eq(last_status, DNS_SILENT);
    ck_assert(stays_open(0));
}

START_TEST(a_lack_of_descriptors_is_not_blamed_on_the_server)
{
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    ck_assert(stays_open(0));
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    reply_to_all(ARES_ECONNREFUSED);
    setrlimit(RLIMIT_NOFILE, &usual);
    ck_assert_int_eq(last_status, DNS_SHORTAGE);

    ck_assert(stays_open(0));
    reply_to_all(ARES_ECONNREFUSED);
    ck_assert_int_eq(last_status, DNS_FAILED);
}

static bool are_equal(size_t server_count, const char *before, const char *after)
{
    struct address server;
    address_from_ip(&server, "127.0.0.1", 1);
    resolv_conf = before;
    struct channel *a = channel_new(&(struct address_list){&server, server_count}, NULL);
    resolv_conf = after;
    struct channel *b = channel_new(&(struct address_list){&server, server_count}, NULL);
    bool equal = channel_equal(a, b);
    channel_free(a);
    channel_free(b);
    return equal;
}

START_TEST(the_servers_of_resolv_conf_count_only_when_none_are_configured)
{
    ck_assert(are_equal(0, "nameserver ::1\n", "nameserver ::1\n"));
    ck_assert(!are_equal(0, "nameserver ::1\n", "nameserver 127.0.0.1\n"));
    ck_assert(are_equal(1, "nameserver ::1\n", "nameserver 127.0.0.1\n"));
    ck_assert(!are_equal(1, "search a\n", "search b\n"));
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, queries_are_bounded);
    tcase_add_test(tests, a_lack_of_descriptors_is_not_blamed_on_the_server);
    tcase_add_test(tests, the_servers_of_resolv_conf_count_only_when_none_are_configured);
}
