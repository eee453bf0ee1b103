/* Fuzzes lists of hosts: a name matches itself, and never one that merely ends in its letters. */
#include "fuzz.h"

#include "config/host_rules.h"

#include <stdio.h>

static bool matches(struct host_rule rule, const char *prefix, const char *name)
{
    struct origin origin = {.port = rule.port};
    /* With a final dot, which means the same, so that a name may end in one of its own. */
    int length = snprintf(origin.host, sizeof origin.host, "%s%s.", prefix, name);
    FUZZ_REQUIRE(length < (int)sizeof origin.host);
    return host_rules_match(&(struct host_rules){&rule, 1}, &origin);
}

static void check(struct host_rule rule)
{
    size_t length = strlen(rule.name);
    FUZZ_REQUIRE(rule.matches_range || rule.matches_name || rule.matches_below);
    if (length > 0 && length < ORIGIN_HOST_SIZE - sizeof "a..") {
        FUZZ_REQUIRE(matches(rule, "", rule.name) == rule.matches_name);
        FUZZ_REQUIRE(matches(rule, "a.", rule.name) == rule.matches_below);
        FUZZ_REQUIRE(!matches(rule, "a", rule.name));
    }
    /* Only a star may stand for every host. */
    FUZZ_REQUIRE(length > 0 || rule.matches_range || !rule.matches_name);
}

/* The input is a value of no_proxy, and after a "|" a client's host. */
void fuzz_one(struct str input, struct rng *rng)
{
    (void)rng;
    struct arena arena = {0};
    struct host_rules rules;
    struct host_rule rule;
    struct origin origin;
    const char *list = arena_copy(&arena, str_cut(&input, '|'));
    if (list && host_rules_from_no_proxy(&rules, &arena, list)) {
        for (size_t i = 0; i < rules.count; i++) {
            check(rules.items[i]);
        }
        if (!origin_parse(&origin, SCHEME_HTTPS, input)) {
            host_rules_match(&rules, &origin);
        }
        if (!host_rule_parse(&rule, list)) {
            check(rule);
        }
    }
    arena_fini(&arena);
}
