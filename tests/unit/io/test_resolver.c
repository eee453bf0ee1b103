/* The resolver's bounds. A stand-in for its channel takes the questions, so nothing is sent. */
#include "../suite.h"

#include "io/resolver.h"
#include "io/resolver_channel.h"

#include <stdio.h>
#include <sys/resource.h>

struct resolver_channel {
    size_t asked;
    bool silent; /* otherwise it answers at once, with `status` */
    int status;
    size_t open_count;
    answer_callback *on_answer;
    void *open[RESOLVER_MAX_QUESTIONS];
};

static struct resolver_channel stand_in;
static struct loop *test_loop; /* it never turns, so no answer grows old */
static struct resolver *tested;
static struct task idler;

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
    test_loop = loop_new();
    loop_enter(test_loop);
    task_init(&idler, NULL);
    tested = resolver_new(NULL, NULL);
}

static void tear_down(void)
{
    resolver_free(tested);
    task_fini(&idler);
    loop_free(test_loop);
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

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_least_recently_used_name_is_forgotten);
    tcase_add_test(tests, open_questions_are_shared_and_bounded);
    tcase_add_test(tests, a_shortage_is_no_miss_and_is_not_cached);
}
