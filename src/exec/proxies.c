/*
 * Reads and rewrites the proxy variables. Tools disagree on upper and lower case, so either is
 * read and both are written.
 */
#include "exec/proxies.h"

#include "exec/java.h"
#include "observe/log.h"

#include <stdio.h>

/* A cloud's credentials come from these, and only to a client that connects by itself. */
#define METADATA_HOSTS                                                       \
    "169.254.169.254,169.254.170.2,169.254.170.23,metadata.google.internal," \
    "fd00:ec2::254,fd00:ec2::23"

struct names {
    const char *lower;
    const char *upper;
    const char *scheme;
};

static const struct names secure = {"https_proxy", "HTTPS_PROXY", "https"};
static const struct names plain = {"http_proxy", "HTTP_PROXY", "http"};
static const struct names any = {"all_proxy", "ALL_PROXY", NULL};
static const struct names exempt = {"no_proxy", "NO_PROXY", NULL};

static const char *either(const struct variables *variables, const char *first, const char *second)
{
    const char *value = variables_get(variables, first);
    return value ? value : variables_get(variables, second);
}

/* False when one is named that retryd cannot go through. `parent` is NULL when there is none. */
static bool read_parent(const struct variables *variables, const struct names *names,
                        struct arena *arena, const struct parent_proxy **parent,
                        struct error *error)
{
    const char *value = either(variables, names->lower, names->upper);
    value = value ? value : either(variables, any.lower, any.upper);
    *parent = NULL;
    if (value) {
        char url[PARENT_LOGIN_SIZE + ORIGIN_TEXT_SIZE];
        snprintf(url, sizeof url, "%s%s", strstr(value, "://") ? "" : "http://", value);
        *parent = config_parse_parent(arena, url, error);
    }
    return !value || *parent;
}

bool proxies_inherit(struct config *config, const struct variables *variables)
{
    struct parent_settings *parent = &config->parent;
    struct error ignored; /* proxies_announce reports it */
    if (parent->secure) {
        return true;
    }
    read_parent(variables, &secure, &config->arena, &parent->secure, &ignored);
    read_parent(variables, &plain, &config->arena, &parent->plain, &ignored);
    /* Not every tool understands every entry, so requests for these hosts can still come. */
    const char *hosts = either(variables, exempt.lower, exempt.upper);
    return !hosts || host_rules_from_no_proxy(&parent->except, &config->arena, hosts);
}

/* Behind a proxy that only the command can use, such as SOCKS, it runs without retries. */
static void announce(struct variables *variables, const struct names *names, int port)
{
    const struct parent_proxy *parent = NULL;
    struct error error;
    if (!read_parent(variables, names, &variables->arena, &parent, &error)) {
        LOG(LEVEL_WARN, "bypassed", LOG_TEXT("scheme", names->scheme),
            LOG_TEXT("cause", error.text));
        return;
    }
    variables_set(variables, names->lower, "http://127.0.0.1:%d", port);
    variables_set(variables, names->upper, "http://127.0.0.1:%d", port);
    java_use_proxy(variables, names->scheme, port);
}

static void exempt_metadata(struct variables *variables, const char *name, const char *hosts)
{
    variables_set(variables, name, "%s", hosts ? hosts : "");
    /* A star means every host only while it stands alone. */
    if (!hosts || strcmp(hosts, "*") != 0) {
        variables_append(variables, name, ",", METADATA_HOSTS);
    }
}

void proxies_announce(struct variables *variables, int port)
{
    const char *lower_hosts = either(variables, exempt.lower, exempt.upper);
    const char *upper_hosts = either(variables, exempt.upper, exempt.lower);
    exempt_metadata(variables, exempt.lower, lower_hosts);
    exempt_metadata(variables, exempt.upper, upper_hosts);
    announce(variables, &secure, port);
    announce(variables, &plain, port);
    if (!variables_get(variables, "NODE_USE_ENV_PROXY")) {
        variables_set(variables, "NODE_USE_ENV_PROXY", "1");
    }
}
