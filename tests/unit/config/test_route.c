/* Which upstream and route a request gets. */
#include "fixture.h"

#include "base/rng.h"
#include "config/route.h"

static const char hosts_file[] =
    "upstreams:\n"
    "  tls: {url: ['https://api.example/v1', 'https://spare.example:8443']}\n"
    "  later: {url: 'https://api.example/v2'}\n"
    "  wide: {url: 'unix:/w', hosts: ['*.example', Local, '[0::1]']}\n"
    "  deep: {url: 'http://local:81', hosts: ['*.b.example', 'local:82', '*.example:83']}\n"
    "  both: {url: 'http://both/v1', hosts: [both, exact.b.example, '*:84']}\n";

static const struct {
    const char *url, *upstream;
    bool prefixed;
} hosts[] = {
    {"http://API.example./", "tls", false},
    {"http://api.example:443", "tls", false},
    {"http://spare.example:8443", "tls", false},
    {"http://spare.example", "wide", true},
    {"http://example", NULL, false},
    {"http://notexample", NULL, false},
    {"http://x.y.example", "wide", true},
    {"http://x.b.example", "deep", true},
    {"http://b.example", "wide", true},
    {"http://exact.b.example", "both", true},
    {"http://x.example:83", "deep", true},
    {"http://local:9", "wide", true},
    {"http://local:81", "deep", false},
    {"http://local:82", "deep", true},
    {"http://both", "both", true},
    {"http://anything:84", "both", true},
    {"http://[::1]:5", "wide", true},
};

static struct origin origin_of(const char *text)
{
    struct url url;
    ck_assert_ptr_null(url_parse(&url, str_from(text)));
    return url.origin;
}

START_TEST(the_most_specific_host_wins)
{
    struct origin origin = origin_of(hosts[_i].url);
    struct host_match match = route_host(load(hosts_file), &origin);
    ck_assert_pstr_eq(match.upstream ? match.upstream->name : NULL, hosts[_i].upstream);
    ck_assert_int_eq(match.prefixed, hosts[_i].prefixed);
}

START_TEST(a_tunnel_to_port_80_is_not_the_https_upstream)
{
    const struct config *config = load("upstreams: {a: {url: 'https://a'}}");
    struct origin plain = origin_of("http://a:80");
    struct origin secure = origin_of("http://a:443");
    ck_assert_ptr_null(route_tunnel(config, &plain));
    ck_assert_ptr_eq(route_tunnel(config, &secure), config->upstreams);
}

START_TEST(a_prefix_is_of_the_path_alone)
{
    const struct upstream_config *upstream =
        load("upstreams: {a: {url: 'http://a', routes: [{path_prefix: /a}, {path_prefix: /}, {}]}}")
            ->upstreams;
    ck_assert_ptr_eq(route_path(upstream, STR("GET"), STR("/ab?x")), &upstream->routes[0]);
    ck_assert_ptr_eq(route_path(upstream, STR("GET"), STR("/A")), &upstream->routes[1]);
    ck_assert_ptr_eq(route_path(upstream, STR("GET"), STR("?/a")), &upstream->routes[1]);
    ck_assert_ptr_eq(route_path(upstream, STR("OPTIONS"), STR("*")), &upstream->routes[2]);
}

static const char *random_path(struct rng *rng, char path[8])
{
    memset(path, 0, 8);
    path[0] = '/';
    for (int64_t i = rng_between(rng, 1, 5); i > 0; i--) {
        path[i] = (char)rng_between(rng, 'a', 'b');
    }
    return path;
}

static const struct route_config *scan(const struct upstream_config *upstream, struct str method,
                                       struct str path)
{
    for (size_t i = 0; i < upstream->route_count; i++) {
        const struct route_config *route = &upstream->routes[i];
        if (str_starts_with(path, route->path_prefix) &&
            (route->methods.count == 0 || str_equal(route->methods.items[0], method))) {
            return route;
        }
    }
    return NULL;
}

START_TEST(the_index_agrees_with_a_scan_in_order)
{
    const char *methods[] = {"GET", "PUT", ""};
    struct rng rng = {3};
    char path[8];
    for (int round = 0; round < 30; round++) {
        struct error text = {"upstreams:\n a:\n  url: http://a\n  routes:\n"};
        for (int i = 0; i < 20; i++) {
            error_set(&text, "%s  - {path_prefix: %s, methods: [%s]}\n", text.text,
                      random_path(&rng, path), methods[rng_between(&rng, 0, 2)]);
        }
        const struct upstream_config *upstream = load(text.text)->upstreams;
        for (int i = 0; i < 50; i++) {
            struct str method = str_from(methods[i % 2]);
            struct str target = str_from(random_path(&rng, path));
            ck_assert_ptr_eq(route_path(upstream, method, target), scan(upstream, method, target));
        }
    }
}

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_most_specific_host_wins, 0, COUNT_OF(hosts));
    tcase_add_test(tests, a_tunnel_to_port_80_is_not_the_https_upstream);
    tcase_add_test(tests, a_prefix_is_of_the_path_alone);
    tcase_add_test(tests, the_index_agrees_with_a_scan_in_order);
}
