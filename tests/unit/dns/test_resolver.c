/* The resolver's cache. Stand-ins replace its channel and its loop, so nothing is sent. */
#include "../suite.h"

#include "dns/channel.h"
#include "dns/resolver.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <sys/resource.h>

enum {
    TTL_SECONDS = 60
};

enum turn {
    LAST,
    EARLY
};

struct resolver_channel {
    size_t asked;
    bool silent; /* otherwise it answers at once, with `status` */
    int status;
    size_t open_count;
    answer_callback *on_answer;
    void *open[RESOLVER_MAX_QUESTIONS];
};

static struct resolver_channel stand_in;
static struct resolver *tested;
static struct task idler;
static int64_t clock_us;

int64_t loop_now_us(void)
{
    return clock_us;
}

struct event_base *loop_base(void)
{
    return NULL;
}

void task_wake(struct task *task)
{
    (void)task;
}

struct resolver_channel *resolver_channel_new(const struct address_list *servers,
                                              struct error *error)
{
    (void)servers;
    (void)error;
    stand_in = (struct resolver_channel){.status = ARES_ENOTFOUND};
    return &stand_in;
}

static void answer_all(int status)
{
    while (stand_in.open_count > 0) {
        stand_in.on_answer(stand_in.open[--stand_in.open_count],
                           &(struct answer){.status = status});
    }
}

void resolver_channel_free(struct resolver_channel *channel)
{
    if (channel) {
        answer_all(ARES_EDESTRUCTION);
    }
}

void resolver_channel_ask(struct resolver_channel *channel, const char *host,
                          answer_callback *on_answer, void *argument)
{
    (void)host;
    channel->asked++;
    channel->on_answer = on_answer;
    channel->open[channel->open_count++] = argument;
    if (!channel->silent) {
        answer_all(channel->status);
    }
}

static void set_up(void)
{
    tested = resolver_new(NULL, NULL);
}

static void tear_down(void)
{
    resolver_free(tested);
}

/* Starts a lookup of that numbered name, and abandons it. FAILURE_NONE if it would have waited. */
static enum failure look_up(int number)
{
    struct origin origin = {.scheme = SCHEME_HTTP};
    (void)snprintf(origin.host, sizeof origin.host, "host%d.test", number);
    struct lookup lookup;
    lookup_start(&lookup, tested, &origin, &idler);
    lookup_fini(&lookup);
    return lookup.done ? lookup.failure : FAILURE_NONE;
}

static bool is_cached(int number)
{
    size_t before = stand_in.asked;
    look_up(number);
    return stand_in.asked == before;
}

START_TEST(the_least_recently_used_name_is_forgotten)
{
    for (int i = 0; i < RESOLVER_MAX_NAMES; i++) {
        ck_assert_int_eq(look_up(i), FAILURE_DNS);
    }
    ck_assert(is_cached(0));
    ck_assert(!is_cached(RESOLVER_MAX_NAMES));
    ck_assert(is_cached(0) && is_cached(2));
    ck_assert(!is_cached(1));
}

START_TEST(open_questions_are_shared_and_bounded)
{
    stand_in.silent = true;
    for (int i = 0; i < RESOLVER_MAX_QUESTIONS; i++) {
        ck_assert_int_eq(look_up(i), FAILURE_NONE);
    }
    ck_assert_int_eq(look_up(RESOLVER_MAX_QUESTIONS), FAILURE_SHORTAGE);
    ck_assert_int_eq(look_up(0), FAILURE_NONE);
    ck_assert_uint_eq(stand_in.asked, RESOLVER_MAX_QUESTIONS);

    answer_all(ARES_ETIMEOUT);
    ck_assert_int_eq(look_up(0), FAILURE_DNS);
    ck_assert_int_eq(look_up(RESOLVER_MAX_QUESTIONS), FAILURE_NONE);
}

START_TEST(a_shortage_is_no_miss_and_is_not_cached)
{
    stand_in.status = ARES_ENOMEM;
    ck_assert_int_eq(look_up(0), FAILURE_SHORTAGE);

    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max});
    stand_in.status = ARES_ECONNREFUSED;
    enum failure without_descriptors = look_up(0);
    setrlimit(RLIMIT_NOFILE, &usual);
    ck_assert_int_eq(without_descriptors, FAILURE_SHORTAGE);
    ck_assert_int_eq(look_up(0), FAILURE_DNS);
}

/* Gives the one open question a doubtful answer. Either address may be NULL. */
static void answer_with(enum turn turn, const char *ipv4, const char *ipv6)
{
    const char *texts[] = {ipv4, ipv6};
    struct address addresses[2];
    struct ares_addrinfo_node nodes[2];
    struct ares_addrinfo found = {0};
    for (size_t i = 0; i < 2; i++) {
        if (texts[i] && address_from_ip(&addresses[i], texts[i], 0)) {
            nodes[i] = (struct ares_addrinfo_node){.ai_ttl = TTL_SECONDS,
                                                   .ai_family = addresses[i].any.sa_family,
                                                   .ai_addrlen = addresses[i].length,
                                                   .ai_addr = &addresses[i].any,
                                                   .ai_next = found.nodes};
            found.nodes = &nodes[i];
        }
    }
    ck_assert_uint_eq(stand_in.open_count, 1);
    stand_in.open_count = turn == EARLY;
    struct answer answer = {.found = &found, .early = turn == EARLY, .doubtful = true};
    stand_in.on_answer(stand_in.open[0], &answer);
}

/* What a lookup gets at once: "IPV4 IPV6", with "-" for a family that it lacks. */
static const char *served(void)
{
    static char text[2 * INET6_ADDRSTRLEN];
    char ipv4[INET_ADDRSTRLEN] = "-";
    char ipv6[INET6_ADDRSTRLEN] = "-";
    struct lookup lookup;
    stand_in.silent = true;
    lookup_start(&lookup, tested, &(struct origin){.scheme = SCHEME_HTTP, .host = "app"}, &idler);
    lookup_fini(&lookup);
    for (size_t i = 0; i < lookup.count; i++) {
        const struct address *address = &lookup.addresses[i];
        if (address->any.sa_family == AF_INET) {
            inet_ntop(AF_INET, &address->v4.sin_addr, ipv4, sizeof ipv4);
        } else {
            inet_ntop(AF_INET6, &address->v6.sin6_addr, ipv6, sizeof ipv6);
        }
    }
    (void)snprintf(text, sizeof text, "%s %s", ipv4, ipv6);
    return text;
}

/* Leaves these addresses in the cache, and a question about them open in the background. */
static void start_recheck(const char *ipv4, const char *ipv6)
{
    served();
    answer_with(LAST, ipv4, ipv6);
    clock_us += 5 * SECOND_US;
    served();
}

START_TEST(an_early_answer_leaves_good_addresses_alone)
{
    start_recheck(NULL, "::1");
    answer_with(EARLY, "127.0.0.2", NULL);
    ck_assert_str_eq(served(), "- ::1");
    clock_us += TTL_SECONDS * SECOND_US;
    ck_assert_str_eq(served(), "- ::1");
    answer_with(LAST, "127.0.0.3", NULL);
    ck_assert_str_eq(served(), "127.0.0.3 -");
}

START_TEST(rechecks_keep_a_name_fresh_where_ipv6_is_never_answered)
{
    served();
    for (int64_t end_us = clock_us + SECOND_US * 3 * TTL_SECONDS; clock_us < end_us;) {
        answer_with(EARLY, "127.0.0.2", NULL);
        answer_with(LAST, "127.0.0.2", NULL);
        clock_us += 5 * SECOND_US;
        ck_assert_str_eq(served(), "127.0.0.2 -");
    }
}

START_TEST(a_late_answer_with_both_families_follows_a_move)
{
    start_recheck("127.0.0.2", "::2");
    answer_with(EARLY, "127.0.0.3", NULL);
    answer_with(LAST, "127.0.0.3", "::3");
    ck_assert_str_eq(served(), "127.0.0.3 ::3");
}

START_TEST(an_answer_that_lost_a_family_takes_nothing_away_within_the_ttl)
{
    start_recheck("127.0.0.2", "::1");
    answer_with(LAST, NULL, "::1");
    ck_assert_str_eq(served(), "127.0.0.2 ::1");
    clock_us += TTL_SECONDS * SECOND_US;
    ck_assert_str_eq(served(), "- -");
    answer_with(LAST, NULL, "::1");
    ck_assert_str_eq(served(), "- ::1");
}

START_TEST(an_answer_that_waited_in_vain_for_ipv6_does_not_undo_the_early_one)
{
    served();
    answer_with(EARLY, "127.0.0.3", NULL);
    clock_us += 3 * SECOND_US;
    answer_with(LAST, "127.0.0.2", NULL);
    ck_assert_str_eq(served(), "127.0.0.3 -");
    clock_us += (TTL_SECONDS - 3) * SECOND_US;
    ck_assert_str_eq(served(), "- -");
}

START_TEST(a_doubtful_answer_that_brings_a_family_is_taken)
{
    start_recheck("127.0.0.2", NULL);
    answer_with(LAST, "127.0.0.3", "::1");
    ck_assert_str_eq(served(), "127.0.0.3 ::1");
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_least_recently_used_name_is_forgotten);
    tcase_add_test(tests, open_questions_are_shared_and_bounded);
    tcase_add_test(tests, a_shortage_is_no_miss_and_is_not_cached);
    tcase_add_test(tests, an_early_answer_leaves_good_addresses_alone);
    tcase_add_test(tests, rechecks_keep_a_name_fresh_where_ipv6_is_never_answered);
    tcase_add_test(tests, a_late_answer_with_both_families_follows_a_move);
    tcase_add_test(tests, an_answer_that_lost_a_family_takes_nothing_away_within_the_ttl);
    tcase_add_test(tests, an_answer_that_waited_in_vain_for_ipv6_does_not_undo_the_early_one);
    tcase_add_test(tests, a_doubtful_answer_that_brings_a_family_is_taken);
}
