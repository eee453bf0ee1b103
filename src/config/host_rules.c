/* Reads and matches host rules. The lists are short, so a match walks them in order. */
#include "config/host_rules.h"

#include <stdio.h>

#define NO_PROXY_SEPARATORS ", \t"

const char *host_pattern_parse(struct host_pattern *pattern, struct str text)
{
    /* A letter stands in for the star, so that the usual parser can check the rest. */
    char plain[ORIGIN_TEXT_SIZE];
    if (text.len >= sizeof plain) {
        return "the host is too long";
    }
    memcpy(plain, text.ptr, text.len);
    plain[text.len] = '\0';
    pattern->wildcard = plain[0] == '*' && strchr(".:", plain[1]);
    if (pattern->wildcard) {
        plain[0] = 'x';
    }
    if (strchr(plain, '*') || plain[0] == '.') {
        return "a wildcard is a * in place of the first label";
    }
    if (strpbrk(plain, "/, ")) {
        return "a host has no scheme, path, comma or space";
    }
    struct origin *origin = &pattern->origin;
    const char *problem = origin_parse(origin, SCHEME_HTTP, (struct str){plain, text.len});
    if (!problem && !origin->has_port) {
        origin->port = 0;
    }
    if (!problem && pattern->wildcard) {
        memmove(origin->host, origin->host + 1, strlen(origin->host));
    }
    return problem;
}

const char *host_rule_parse(struct host_rule *rule, const char *text)
{
    struct error ignored;
    *rule = (struct host_rule){0};
    rule->matches_range = cidr_parse(&rule->range, text, &ignored);
    if (rule->matches_range) {
        return NULL;
    }
    struct host_pattern pattern;
    const char *problem = host_pattern_parse(&pattern, str_from(text));
    if (problem) {
        return problem;
    }
    const char *host = pattern.origin.host;
    str_put(rule->name, host_without_final_dot(host + (host[0] == '.')));
    rule->matches_name = !pattern.wildcard;
    rule->matches_below = pattern.wildcard;
    rule->port = pattern.origin.port;
    return NULL;
}

static bool read_no_proxy_entry(struct host_rule *rule, struct str entry)
{
    char text[ORIGIN_TEXT_SIZE];
    entry = str_skip(entry, entry.ptr[0] == '.');
    if (snprintf(text, sizeof text, "%.*s", STR_ARGS(entry)) >= (int)sizeof text ||
        host_rule_parse(rule, text)) {
        return false;
    }
    rule->matches_below |= rule->matches_name;
    return true;
}

bool host_rules_from_no_proxy(struct host_rules *rules, struct arena *arena, const char *text)
{
    size_t most = 1;
    for (const char *c = text; *c != '\0'; c++) {
        most += strchr(NO_PROXY_SEPARATORS, *c) != NULL;
    }
    *rules = (struct host_rules){arena_alloc(arena, most, sizeof *rules->items), 0};
    while (rules->items && *(text += strspn(text, NO_PROXY_SEPARATORS)) != '\0') {
        struct str entry = {text, strcspn(text, NO_PROXY_SEPARATORS)};
        rules->count += read_no_proxy_entry(&rules->items[rules->count], entry);
        text += entry.len;
    }
    return rules->items != NULL;
}

static bool is_in_range(const char *host, struct cidr range)
{
    struct address address;
    return address_from_ip(&address, host, 0) &&
           cidr_list_contains(&(struct cidr_list){&range, 1}, &address);
}

static bool matches(const struct host_rule *rule, const struct origin *origin)
{
    if (rule->matches_range) {
        return is_in_range(origin->host, rule->range);
    }
    struct str host = host_without_final_dot(origin->host);
    struct str name = str_from(rule->name);
    return (rule->port == 0 || rule->port == origin->port) &&
           ((rule->matches_name && str_equal(host, name)) ||
            (rule->matches_below && (name.len == 0 || host_is_below(host, name))));
}

bool host_rules_match(const struct host_rules *rules, const struct origin *origin)
{
    for (size_t i = 0; i < rules->count; i++) {
        if (matches(&rules->items[i], origin)) {
            return true;
        }
    }
    return false;
}
