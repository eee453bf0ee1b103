/* The names that resolv.conf and the environment make of a host. */
#include "../suite.h"

#include "base/str.h"
#include "dns/search.h"

#include <stdlib.h>

static const struct {
    const char *resolv_conf;
    const char *host;
    const char *names;
} cases[] = {
    {"search a b\n", "app", "app.a. app.b. app. "},
    {"search a b\n", "app.x", "app.x. app.x.a. app.x.b. "},
    {"search a b\n", "app.", "app. "},
    {"options rotate ndots:2\nsearch a", "app.x", "app.x.a. app.x. "},
    {"options ndots:0\nsearch a", "app", "app. app.a. "},
    {"search a\noptions rotate # ndots:2\n# ndots:2\n", "app.x", "app.x. app.x.a. "},
    {"search a b\ndomain c\n", "app", "app.c. app. "},
    {"search\ta.  . b ; c\r\n#search d\n", "app", "app.a. app.b. app. "},
    {"search\nnameserver ::1\n", "app", "app. "},
};

static const char *names_of(const char *resolv_conf, const char *host)
{
    static char names[SEARCH_NAME_SIZE];
    char name[SEARCH_NAME_SIZE];
    struct search search;
    search_init(&search, resolv_conf);
    char *end = names;
    for (int step = 1; search_name(&search, host, step, name); step++) {
        end = stpcpy(stpcpy(end, name), " ");
    }
    return names;
}

static void set_up(void)
{
    unsetenv("LOCALDOMAIN");
    unsetenv("RES_OPTIONS");
}

START_TEST(resolv_conf_gives_the_names_and_their_order)
{
    ck_assert_str_eq(names_of(cases[_i].resolv_conf, cases[_i].host), cases[_i].names);
}

START_TEST(the_environment_overrides_the_file)
{
    setenv("LOCALDOMAIN", "c d", 1);
    setenv("RES_OPTIONS", "ndots:2", 1);
    ck_assert_str_eq(names_of("search a\noptions ndots:1", "app.x"), "app.x.c. app.x.d. app.x. ");
}

START_TEST(the_list_is_bounded)
{
    char line[SEARCH_NAME_SIZE];
    char *end = stpcpy(line, "search");
    for (int i = 0; i <= SEARCH_MAX_DOMAINS; i++) {
        end = stpcpy(end, " a");
    }
    struct search search;
    search_init(&search, line);
    ck_assert_int_eq(search.count, SEARCH_MAX_DOMAINS);
}

void add_tests(TCase *tests)
{
    tcase_add_checked_fixture(tests, set_up, NULL);
    tcase_add_loop_test(tests, resolv_conf_gives_the_names_and_their_order, 0, COUNT_OF(cases));
    tcase_add_test(tests, the_environment_overrides_the_file);
    tcase_add_test(tests, the_list_is_bounded);
}
