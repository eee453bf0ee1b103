/* Lists that pick out hosts by name, by domain or by address range. */
#pragma once

#include "base/address.h"
#include "base/arena.h"
#include "http/url.h"

static inline struct str host_without_final_dot(const char *host)
{
    struct str name = str_from(host);
    name.len -= str_ends_with(name, STR("."));
    return name;
}

/* Whether `host` ends in a dot and `domain`. */
static inline bool host_is_below(struct str host, struct str domain)
{
    return host.len > domain.len && host.ptr[host.len - domain.len - 1] == '.' &&
           str_ends_with(host, domain);
}

/* An entry of `hosts`. */
struct host_pattern {
    struct origin origin; /* port 0 for any; for a wildcard, the host is what follows the star */
    bool wildcard;
};

/* NULL, or a constant phrase that says what is wrong. */
const char *host_pattern_parse(struct host_pattern *pattern, struct str text);

struct host_rule {
    char name[ORIGIN_HOST_SIZE]; /* with no final dot */
    bool matches_name;
    bool matches_below; /* the names that end in a dot and `name`; with no name, every host */
    bool matches_range;
    struct cidr range;
    uint16_t port; /* 0 for any */
};

struct host_rules {
    struct host_rule *items;
    size_t count;
};

/* Reads HOST, *.DOMAIN or *, each with an optional port, or a range. NULL, or what is wrong. */
const char *host_rule_parse(struct host_rule *rule, const char *text);

/*
 * Reads a value of no_proxy, where a name also stands for the names below it. Like curl, it passes
 * over an entry that it cannot read. False when memory is short.
 */
bool host_rules_from_no_proxy(struct host_rules *rules, struct arena *arena, const char *text);

/* A range matches only a host that is written as an address. No name is looked up. */
bool host_rules_match(const struct host_rules *rules, const struct origin *origin);
