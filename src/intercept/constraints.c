/*
 * Spells host rules as name constraints. X.509 is more generous than the rules: a permitted name
 * takes in all names below it, and a kind of name with no constraint is wholly permitted. So both
 * have to be excluded in as many words.
 */
#include "intercept/constraints.h"

#include <arpa/inet.h>
#include <openssl/x509v3.h>
#include <stdlib.h>

enum {
    IPV4_OFFSET = 12
};

static void write_range(FILE *out, const struct cidr *range)
{
    struct in6_addr mask = {0};
    struct in6_addr network = {0};
    for (unsigned bit = 0; bit < range->prefix_bits; bit++) {
        mask.s6_addr[bit / 8] |= 0x80 >> (bit % 8);
        network.s6_addr[bit / 8] = range->network.s6_addr[bit / 8] & mask.s6_addr[bit / 8];
    }
    int family = IN6_IS_ADDR_V4MAPPED(&network) ? AF_INET : AF_INET6;
    size_t offset = family == AF_INET ? IPV4_OFFSET : 0;
    char texts[2][INET6_ADDRSTRLEN];
    fprintf(out, ",permitted;IP:%s/%s",
            inet_ntop(family, network.s6_addr + offset, texts[0], INET6_ADDRSTRLEN),
            inet_ntop(family, mask.s6_addr + offset, texts[1], INET6_ADDRSTRLEN));
}

/* An exclusion beats a permission, so it must not touch what another rule permits. */
static bool permits_some_below(const struct host_rules *rules, const struct host_rule *rule)
{
    struct host_rule below = *rule;
    below.matches_name = false;
    below.matches_below = true;
    below.port = 0;
    struct origin own = {0};
    memcpy(own.host, rule->name, sizeof own.host);
    for (size_t i = 0; i < rules->count; i++) {
        struct host_rule *other = &rules->items[i];
        struct origin theirs = {0};
        memcpy(theirs.host, other->name, sizeof theirs.host);
        bool covers =
            other->matches_below && (strcmp(other->name, rule->name) == 0 ||
                                     host_rules_match(&(struct host_rules){other, 1}, &own));
        if (covers || host_rules_match(&(struct host_rules){&below, 1}, &theirs)) {
            return true;
        }
    }
    return false;
}

static void write_constraints(FILE *out, const struct host_rules *rules)
{
    size_t ranges = 0;
    fputs("critical", out);
    for (size_t i = 0; i < rules->count; i++) {
        const struct host_rule *rule = &rules->items[i];
        if (rule->matches_range) {
            write_range(out, &rule->range);
            ranges++;
        } else {
            fprintf(out, ",permitted;DNS:%s%s", rule->matches_name ? "" : ".", rule->name);
        }
        if (rule->matches_name && !permits_some_below(rules, rule)) {
            fprintf(out, ",excluded;DNS:.%s", rule->name);
        }
    }
    if (ranges == 0) {
        fputs(",excluded;IP:0.0.0.0/0.0.0.0,excluded;IP:::/::", out);
    }
    if (ranges == rules->count) {
        fputs(",permitted;DNS:invalid,excluded;DNS:invalid", out);
    }
}

bool constraints_add(X509 *certificate, const struct host_rules *rules)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out) {
        return false;
    }
    write_constraints(out, rules);
    bool whole = !ferror(out);
    whole = fclose(out) == 0 && whole && text;
    X509_EXTENSION *extension =
        whole ? X509V3_EXT_nconf_nid(NULL, NULL, NID_name_constraints, text) : NULL;
    bool added = extension && X509_add_ext(certificate, extension, -1);
    X509_EXTENSION_free(extension);
    free(text);
    return added;
}
