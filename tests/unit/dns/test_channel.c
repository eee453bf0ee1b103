/* The race between both families and IPv4 alone. A stand-in takes the queries, and sends none. */
#include "../suite.h"

#include "dns/channel.h"
#include "io/loop.h"

#define PAST_THE_FALLBACK_US (800 * MILLISECOND_US)

enum {
    MANY = RESOLVER_MAX_RACES + 1
};

struct query {
    ares_addrinfo_callback on_reply;
    void *argument;
};

struct queries {
    size_t count;
    struct query open[MANY + 1];
};

static struct queries both_families, ipv4_alone;
static struct loop *test_loop;
static struct resolver_channel *tested;
static size_t answer_count;
static bool alarm_rang;

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming): the linker's names */
void __wrap_ares_getaddrinfo(ares_channel ares, const char *host, const char *service,
                             const struct ares_addrinfo_hints *hints,
                             ares_addrinfo_callback on_reply, void *argument);

void __wrap_ares_getaddrinfo(ares_channel ares, const char *host, const char *service,
                             const struct ares_addrinfo_hints *hints,
                             ares_addrinfo_callback on_reply, void *argument)
{
    (void)ares;
    (void)host;
    (void)service;
    struct queries *queries = hints->ai_family == AF_INET ? &ipv4_alone : &both_families;
    queries->open[queries->count++] = (struct query){on_reply, argument};
}
/* NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming) */

static void time_out(struct queries *queries)
{
    while (queries->count > 0) {
        struct query query = queries->open[--queries->count];
        query.on_reply(query.argument, ARES_ETIMEOUT, 0, NULL);
    }
}

static void on_answer(void *argument, const struct answer *answer)
{
    (void)argument;
    (void)answer;
    answer_count++;
}

static void ring(struct task *task)
{
    (void)task;
    alarm_rang = true;
}

/* Timers fire in order, so every question's own has fired before the alarm. */
static void ask_slow_questions(int count)
{
    for (int i = 0; i < count; i++) {
        resolver_channel_ask(tested, "app.test", on_answer, NULL);
    }
    struct task alarm;
    task_init(&alarm, ring);
    task_wake_at(&alarm, loop_now_us() + PAST_THE_FALLBACK_US);
    for (alarm_rang = false; !alarm_rang;) {
        loop_turn();
    }
    task_fini(&alarm);
}

static void set_up(void)
{
    test_loop = loop_new();
    loop_enter(test_loop);
    tested = resolver_channel_new(&(struct address_list){0}, NULL);
    answer_count = 0;
}

static void tear_down(void)
{
    time_out(&both_families);
    time_out(&ipv4_alone);
    resolver_channel_free(tested);
    loop_free(test_loop);
}

START_TEST(a_failure_of_ipv4_alone_settles_nothing)
{
    ask_slow_questions(1);
    ck_assert_uint_eq(ipv4_alone.count, 1);
    time_out(&ipv4_alone);
    ck_assert_uint_eq(answer_count, 0);
    time_out(&both_families);
    ck_assert_uint_eq(answer_count, 1);
}

START_TEST(races_are_bounded_until_their_losers_have_ended)
{
    ask_slow_questions(MANY);
    ck_assert_uint_eq(ipv4_alone.count, RESOLVER_MAX_RACES);
    time_out(&both_families);
    ck_assert_uint_eq(answer_count, MANY);

    ask_slow_questions(1);
    ck_assert_uint_eq(ipv4_alone.count, RESOLVER_MAX_RACES);

    time_out(&ipv4_alone);
    ask_slow_questions(1);
    ck_assert_uint_eq(ipv4_alone.count, 1);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, a_failure_of_ipv4_alone_settles_nothing);
    tcase_add_test(tests, races_are_bounded_until_their_losers_have_ended);
}
