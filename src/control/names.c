/* Looks a name up among the listed upstreams and the unlisted hosts, and suggests a better one. */
#include "control/names.h"

#include "config/route.h"
#include "config/suggest.h"

#include <stdio.h>

enum {
    MAX_NAMES_SHOWN = 8
};

struct host_search {
    const char *typed;
    char found[ORIGIN_TEXT_SIZE];
};

static void match_host(struct upstream *upstream, void *context)
{
    struct host_search *search = context;
    if (!upstream->listed && strcasestr(upstream->name, search->typed)) {
        snprintf(search->found, sizeof search->found, "%s", upstream->name);
    }
}

static void list_names(const struct config *config, struct error *error)
{
    for (size_t i = 0; i < config->upstream_count && i <= MAX_NAMES_SHOWN; i++) {
        error_set(error, "%s%s %s", error->text, i == 0 ? "; the config lists" : ",",
                  i < MAX_NAMES_SHOWN ? config->upstreams[i].name : "...");
    }
    if (route_serves_unlisted(config)) {
        error_set(error, "%s; name an unlisted host as scheme://host:port", error->text);
    }
}

static void explain_unknown(struct registry *registry, const struct config *config,
                            const char *name, struct error *error)
{
    struct suggestion suggestion = {.typed = name};
    for (size_t i = 0; i < config->upstream_count; i++) {
        suggestion_offer(&suggestion, config->upstreams[i].name);
    }
    struct host_search search = {name, ""};
    if (strpbrk(name, ".:")) {
        registry_visit(registry, match_host, &search);
    }
    if (search.found[0] != '\0') {
        suggestion = (struct suggestion){name, search.found, 0};
    }
    error_set(error, "no upstream is named \"%.*s\"", ORIGIN_TEXT_SIZE, name);
    if (suggestion_is_likely(&suggestion)) {
        suggestion_append(&suggestion, error);
    } else {
        list_names(config, error);
    }
}

static struct upstream *pin_by_origin(struct registry *registry, const struct config *config,
                                      const struct origin *origin, struct error *error)
{
    char text[ORIGIN_TEXT_SIZE];
    origin_format(origin, text);
    /* A tunnel to a host that `hosts` covers has an upstream of its own, so that comes first. */
    struct upstream *upstream = registry_pin_known(registry, text);
    if (upstream) {
        return upstream;
    }
    const struct upstream_config *listed = route_host(config, origin).upstream;
    if (listed) {
        return registry_pin_known(registry, listed->name);
    }
    if (!route_serves_unlisted(config) || origin->scheme == SCHEME_UNIX) {
        error_set(error, "no request can go to %s", text);
        list_names(config, error);
        return NULL;
    }
    error_set(error, "there is no room for one more unlisted host");
    return registry_pin_unlisted(registry, origin);
}

struct upstream *names_pin(struct registry *registry, const struct config *config, const char *name,
                           struct error *error)
{
    struct url url;
    if (route_name(config, name)) {
        return registry_pin_known(registry, name);
    }
    if (!url_parse(&url, str_from(name))) {
        /* An order is for a whole upstream, which whoever typed a path did not expect. */
        if (url.path.len > 1) {
            error_set(error, "an upstream has no path: give only scheme://host:port");
            return NULL;
        }
        return pin_by_origin(registry, config, &url.origin, error);
    }
    explain_unknown(registry, config, name, error);
    return NULL;
}
