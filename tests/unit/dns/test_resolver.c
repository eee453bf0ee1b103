/* The resolver's cache. Stand-ins replace its channel and its loop, so nothing is sent. */
#include "../suite.h"

#include "dns/channel.h"
#include "dns/resolver.h"

#include <stdio.h>

#define TTL_US (60 * SECOND_US)
#define HOUR_US (3600 * SECOND_US)
#define NONE ((struct rrset){.status = DNS_ANSWERED})
#define FAILED ((struct rrset){.status = DNS_FAILED})
#define SILENT ((struct rrset){.status = DNS_SILENT})

struct channel {
    size_t asked;
    struct question *latest;
};

static const struct origin app = {.scheme = SCHEME_HTTP, .host = "app", .port = 80};
static struct channel stand_in;
static struct resolver *tested;
static struct task idler;
static struct task *timer;
static int64_t clock_us;

int64_t loop_now_us(void)
{
    return clock_us;
}

struct event_base *loop_base(void)
{
    return NULL;
}

void task_init(struct task *task, void (*run)(struct task *task))
{
    task->run = run;
}

void task_fini(struct task *task)
{
    timer = timer == task ? NULL : timer;
}

void task_wake(struct task *task)
{
    (void)task;
}

/* Only the latest timer is kept. */
void task_wake_at(struct task *task, int64_t when_us)
{
    timer = task;
    task->timer.key = when_us;
}

struct channel *channel_new(const struct address_list *servers, struct error *error)
{
    (void)servers;
    (void)error;
    return &stand_in;
}

void channel_free(struct channel *channel)
{
    (void)channel;
}

bool channel_equal(const struct channel *a, const struct channel *b)
{
    return a == b;
}

void channel_ask(struct channel *channel, struct question *question)
{
    channel->asked++;
    channel->latest = question;
    question->open = true;
}

static void set_up(void)
{
    stand_in = (struct channel){0};
    clock_us = SECOND_US;
    tested = resolver_new(NULL, NULL);
}

static void tear_down(void)
{
    resolver_free(tested);
}

static void pass(int64_t duration_us)
{
    clock_us += duration_us;
    struct task *due = timer;
    if (due && due->timer.key <= clock_us) {
        timer = NULL;
        due->run(due);
    }
}

static struct rrset found(const char *ip)
{
    struct address address = {0};
    ck_assert(address_from_ip(&address, ip, 0));
    return (struct rrset){.expires_us = clock_us + TTL_US, .count = 1, .ips = {address.v6}};
}

static void answer(struct rrset v4, struct rrset v6)
{
    ck_assert(stand_in.latest->open);
    stand_in.latest->open = false;
    stand_in.latest->on_answer(stand_in.latest, (struct rrset[]){v4, v6});
}

/* Its addresses, the cause of its failure, or "waits". */
static const char *outcome(const struct lookup *lookup)
{
    static char text[LOOKUP_MAX_ADDRESSES * ADDRESS_TEXT_SIZE];
    char *end = text;
    for (size_t i = 0; i < lookup->count; i++) {
        end = stpcpy(end, i > 0 ? " " : "");
        end += strlen(address_format(&lookup->addresses[i], end));
    }
    return !lookup->done ? "waits" : lookup->count > 0 ? text : lookup->cause;
}

/* Starts a lookup, and abandons it. */
static const char *look_up(const struct origin *origin)
{
    struct lookup lookup;
    lookup_start(&lookup, tested, origin, &idler);
    lookup_fini(&lookup);
    return outcome(&lookup);
}

static const char *look_up_number(int number)
{
    struct origin origin = {.scheme = SCHEME_HTTP};
    (void)snprintf(origin.host, sizeof origin.host, "host%d.test", number);
    return look_up(&origin);
}

static const char *peek(int64_t since_us)
{
    struct lookup lookup;
    return resolver_peek(tested, &app, since_us, &lookup) ? outcome(&lookup) : "no news";
}

static void cache_and_expire(struct rrset v4, struct rrset v6)
{
    look_up(&app);
    answer(v4, v6);
    pass(TTL_US);
}

START_TEST(the_least_recently_used_name_is_forgotten_unless_it_is_being_looked_up)
{
    look_up(&app);
    for (int i = 1; i < RESOLVER_MAX_NAMES; i++) {
        look_up_number(i);
        answer(NONE, NONE);
    }
    ck_assert_str_eq(look_up_number(1), "no such host");
    ck_assert_str_eq(look_up_number(RESOLVER_MAX_NAMES), "waits");
    look_up(&app);
    ck_assert_uint_eq(stand_in.asked, RESOLVER_MAX_NAMES + 1);
    ck_assert_str_eq(look_up_number(1), "no such host");
    ck_assert_str_eq(look_up_number(3), "no such host");
    ck_assert_str_eq(look_up_number(2), "waits");
}

START_TEST(open_questions_are_bounded_and_stale_addresses_serve_past_the_bound)
{
    cache_and_expire(found("127.0.0.2"), NONE);
    for (int i = 0; i < RESOLVER_MAX_QUESTIONS; i++) {
        ck_assert_str_eq(look_up_number(i), "waits");
    }
    ck_assert_str_eq(look_up_number(-1), "too many names are being looked up");
    ck_assert_str_eq(look_up_number(0), "waits");
    ck_assert_str_eq(look_up(&app), "127.0.0.2:80");
    ck_assert_uint_eq(stand_in.asked, RESOLVER_MAX_QUESTIONS + 1);
    answer(SILENT, SILENT);
    ck_assert_str_eq(look_up_number(-1), "waits");
}

START_TEST(lookups_share_a_question)
{
    struct lookup first;
    struct lookup second;
    lookup_start(&first, tested, &app, &idler);
    lookup_start(&second, tested, &app, &idler);
    answer(found("127.0.0.2"), found("::1"));
    ck_assert(!first.shared && second.shared && stand_in.asked == 1);
    ck_assert_str_eq(outcome(&first), "127.0.0.2:80 [::1]:80");
    ck_assert_str_eq(outcome(&second), "127.0.0.2:80 [::1]:80");
}

START_TEST(a_shortage_is_no_miss_and_is_not_cached)
{
    struct lookup lookup;
    struct rrset shortage = {.status = DNS_SHORTAGE};
    lookup_start(&lookup, tested, &app, &idler);
    answer(shortage, shortage);
    ck_assert_int_eq(lookup.failure, FAILURE_SHORTAGE);
    ck_assert_str_eq(look_up(&app), "waits");
}

START_TEST(only_the_first_lookup_of_an_outage_waits_and_only_briefly)
{
    cache_and_expire(found("127.0.0.2"), NONE);
    struct lookup lookup;
    lookup_start(&lookup, tested, &app, &idler);
    pass(SECOND_US / 2);
    ck_assert_str_eq(outcome(&lookup), "waits");
    pass(SECOND_US / 4);
    ck_assert_str_eq(outcome(&lookup), "127.0.0.2:80");
    for (int i = 0; i < 20; i++) {
        ck_assert_str_eq(look_up(&app), "127.0.0.2:80");
        answer(SILENT, SILENT);
        ck_assert_str_eq(look_up(&app), "127.0.0.2:80");
        pass(10 * SECOND_US);
    }
}

START_TEST(stale_addresses_serve_for_an_hour)
{
    cache_and_expire(found("127.0.0.2"), NONE);
    pass(HOUR_US - 1);
    look_up(&app);
    answer(FAILED, FAILED);
    ck_assert_str_eq(look_up(&app), "127.0.0.2:80");
    pass(1);
    ck_assert_str_eq(peek(0), "no news");
    ck_assert_str_eq(look_up(&app), "waits");
    answer(FAILED, FAILED);
    ck_assert_str_eq(look_up(&app), "the name server failed");
}

START_TEST(an_outage_does_not_bring_back_a_name_that_was_gone)
{
    cache_and_expire(found("127.0.0.2"), NONE);
    cache_and_expire(NONE, NONE);
    look_up(&app);
    answer(FAILED, FAILED);
    ck_assert_str_eq(look_up(&app), "the name server failed");
}

START_TEST(a_family_that_fails_keeps_its_addresses_and_is_soon_asked_for_again)
{
    cache_and_expire(found("127.0.0.2"), found("::2"));
    ck_assert_str_eq(peek(clock_us - TTL_US), "no news");
    answer(FAILED, found("::3"));
    ck_assert_str_eq(peek(clock_us - TTL_US), "127.0.0.2:80 [::3]:80");
    ck_assert(!stand_in.latest->open);
    pass(2 * SECOND_US);
    peek(0);
    answer(NONE, found("::3"));
    ck_assert_str_eq(peek(0), "[::3]:80");
}

START_TEST(one_family_serves_while_the_other_is_late)
{
    struct lookup lookup;
    lookup_start(&lookup, tested, &app, &idler);
    stand_in.latest->on_answer(stand_in.latest, (struct rrset[]){found("127.0.0.2"), SILENT});
    ck_assert_str_eq(outcome(&lookup), "127.0.0.2:80");
    answer(found("127.0.0.2"), found("::1"));
    ck_assert_str_eq(look_up(&app), "127.0.0.2:80 [::1]:80");
}

START_TEST(peeks_ask_at_most_once_a_second)
{
    struct rrset brief = found("127.0.0.2");
    brief.expires_us = clock_us;
    peek(0);
    answer(brief, NONE);
    pass(SECOND_US - 1);
    ck_assert_str_eq(peek(0), "127.0.0.2:80");
    ck_assert_uint_eq(stand_in.asked, 1);
    pass(1);
    peek(0);
    ck_assert_uint_eq(stand_in.asked, 2);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, the_least_recently_used_name_is_forgotten_unless_it_is_being_looked_up);
    tcase_add_test(tests, open_questions_are_bounded_and_stale_addresses_serve_past_the_bound);
    tcase_add_test(tests, lookups_share_a_question);
    tcase_add_test(tests, a_shortage_is_no_miss_and_is_not_cached);
    tcase_add_test(tests, only_the_first_lookup_of_an_outage_waits_and_only_briefly);
    tcase_add_test(tests, stale_addresses_serve_for_an_hour);
    tcase_add_test(tests, an_outage_does_not_bring_back_a_name_that_was_gone);
    tcase_add_test(tests, a_family_that_fails_keeps_its_addresses_and_is_soon_asked_for_again);
    tcase_add_test(tests, one_family_serves_while_the_other_is_late);
    tcase_add_test(tests, peeks_ask_at_most_once_a_second);
}
