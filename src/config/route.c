/* Hash indexes from a host to its upstream, and from a path to its route. */
#include "config/route.h"

#include "base/list.h"

enum {
    ANY_PORT = 0,
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
    HOST_KEY_SIZE = ORIGIN_HOST_SIZE + sizeof(uint16_t),
};

/* Who answers for one host and port. */
struct host_entry {
    struct table_entry entry;
    const struct upstream_config *by_hosts;
    const struct upstream_config *by_url;
    const struct upstream_config *by_https_url; /* on port 80: its url is https://HOST */
};

/* Routes that have the same prefix are chained in the order of the file. */
struct prefix_entry {
    struct table_entry entry;
    const struct route_config *route;
    const struct prefix_entry *later;
};

static struct str host_key(struct str host, uint16_t port, char space[HOST_KEY_SIZE])
{
    memcpy(space, &port, sizeof port);
    memcpy(space + sizeof port, host.ptr, host.len);
    return (struct str){space, sizeof port + host.len};
}

/* An unknown host has an entry with no upstreams. */
static const struct host_entry *find_host(const struct table *table, struct str host, uint16_t port)
{
    static const struct host_entry nobody;
    char space[HOST_KEY_SIZE];
    struct table_entry *entry = table_find(table, host_key(host, port, space));
    return entry ? CONTAINER_OF(entry, struct host_entry, entry) : &nobody;
}

/* Tries ".b.c", ".c" and "" for the host "a.b.c". */
static const struct upstream_config *find_wildcard(const struct table *table, struct str host,
                                                   uint16_t port)
{
    const struct upstream_config *found = NULL;
    while (!found && host.len > 0) {
        const char *dot = memchr(host.ptr + 1, '.', host.len - 1);
        host = str_skip(host, dot ? (size_t)(dot - host.ptr) : host.len);
        found = find_host(table, host, port)->by_hosts;
        found = found ? found : find_host(table, host, ANY_PORT)->by_hosts;
    }
    return found;
}

static struct host_match match_host(const struct config *config, const struct origin *origin,
                                    bool may_add_tls)
{
    if (config->upstream_count == 0) {
        return (struct host_match){0};
    }
    struct str host = host_without_final_dot(origin->host);
    const struct host_entry *exact = find_host(&config->hosts, host, origin->port);
    if (exact->by_hosts) {
        return (struct host_match){exact->by_hosts, true};
    }
    const struct upstream_config *any_port = find_host(&config->hosts, host, ANY_PORT)->by_hosts;
    if (exact->by_url) {
        return (struct host_match){exact->by_url, exact->by_url == any_port};
    }
    if (any_port) {
        return (struct host_match){any_port, true};
    }
    if (may_add_tls && exact->by_https_url) {
        return (struct host_match){exact->by_https_url, false};
    }
    const struct upstream_config *wild = find_wildcard(&config->wildcards, host, origin->port);
    return (struct host_match){wild, wild != NULL};
}

struct host_match route_host(const struct config *config, const struct origin *origin)
{
    return match_host(config, origin, origin->scheme == SCHEME_HTTP);
}

const struct upstream_config *route_tunnel(const struct config *config, const struct origin *origin)
{
    return match_host(config, origin, false).upstream;
}

static struct prefix_entry *find_prefix(const struct upstream_config *upstream, struct str prefix)
{
    struct table_entry *entry = table_find(&upstream->prefixes, prefix);
    return entry ? CONTAINER_OF(entry, struct prefix_entry, entry) : NULL;
}

static bool takes_method(const struct route_config *route, struct str method)
{
    return route->methods.count == 0 || name_list_has(&route->methods, method);
}

/* One lookup for each length that some prefix has, however many routes there are. */
const struct route_config *route_path(const struct upstream_config *upstream, struct str method,
                                      struct str target)
{
    if (upstream->route_count == 0) {
        return NULL;
    }
    struct str path = str_cut(&target, '?');
    path = path.len > 0 ? path : STR("/");
    const struct route_config *first = NULL;
    for (size_t i = 0; i < upstream->length_count && upstream->lengths[i] <= path.len; i++) {
        const struct prefix_entry *entry =
            find_prefix(upstream, (struct str){path.ptr, upstream->lengths[i]});
        while (entry && !takes_method(entry->route, method)) {
            entry = entry->later;
        }
        if (entry && (!first || entry->route < first)) {
            first = entry->route;
        }
    }
    return first;
}

const struct upstream_config *route_name(const struct config *config, const char *name)
{
    struct table_entry *entry = table_find(&config->names, str_from(name));
    return entry ? CONTAINER_OF(entry, struct upstream_config, by_name) : NULL;
}

static bool reaches(const struct origin *origin, const struct address *bound)
{
    struct address address;
    if (origin->scheme == SCHEME_UNIX) {
        return address_from_path(&address, origin->host) && address_covers(bound, &address);
    }
    bool local = str_equal(host_without_final_dot(origin->host), STR("localhost"));
    if (!address_from_ip(&address, local ? "127.0.0.1" : origin->host, origin->port)) {
        return false;
    }
    /* A wildcard bind has only this machine's addresses, and of those only loopback is known. */
    return address_covers(bound, &address) &&
           (address_is_loopback(&address) || address_covers(&address, bound));
}

const struct listener_config *route_listener(const struct config *config,
                                             const struct origin *origin)
{
    for (size_t i = 0; i < config->listener_count; i++) {
        if (reaches(origin, &config->listeners[i].address)) {
            return &config->listeners[i];
        }
    }
    return NULL;
}

bool route_has_forward_listener(const struct config *config)
{
    for (size_t i = 0; i < config->listener_count; i++) {
        if (!config->listeners[i].upstream) {
            return true;
        }
    }
    return false;
}

bool route_serves_unlisted(const struct config *config)
{
    return config->forward.allow_unlisted && route_has_forward_listener(config);
}

static struct host_entry *enter_host(struct arena *arena, struct table *table, struct str host,
                                     uint16_t port)
{
    char space[HOST_KEY_SIZE];
    struct str key = host_key(host, port, space);
    struct table_entry *known = table_find(table, key);
    if (known) {
        return CONTAINER_OF(known, struct host_entry, entry);
    }
    struct host_entry *added = arena_alloc(arena, 1, sizeof *added);
    key.ptr = arena_copy(arena, key);
    return added && key.ptr && table_insert(table, &added->entry, key) ? added : NULL;
}

/* The first to ask keeps the slot. */
static const struct upstream_config *claim(const struct upstream_config **slot,
                                           const struct upstream_config *upstream)
{
    if (!*slot) {
        *slot = upstream;
    }
    return *slot;
}

const struct upstream_config *
route_claim_host(struct config *config, const struct upstream_config *upstream, struct str entry)
{
    struct host_pattern pattern = {0};
    host_pattern_parse(&pattern, entry);
    struct host_entry *host =
        enter_host(&config->arena, pattern.wildcard ? &config->wildcards : &config->hosts,
                   host_without_final_dot(pattern.origin.host), pattern.origin.port);
    return host ? claim(&host->by_hosts, upstream) : NULL;
}

static bool add_url(struct config *config, const struct upstream_config *upstream,
                    const struct origin *origin)
{
    if (origin->scheme == SCHEME_UNIX) {
        return true;
    }
    struct str name = host_without_final_dot(origin->host);
    struct host_entry *host = enter_host(&config->arena, &config->hosts, name, origin->port);
    if (!host) {
        return false;
    }
    claim(&host->by_url, upstream);
    if (origin->scheme != SCHEME_HTTPS || origin->port != HTTPS_PORT) {
        return true;
    }
    host = enter_host(&config->arena, &config->hosts, name, HTTP_PORT);
    return host && claim(&host->by_https_url, upstream);
}

/* Keeps the lengths distinct and in rising order. */
static void add_length(struct upstream_config *upstream, size_t length)
{
    size_t *lengths = upstream->lengths;
    size_t at = 0;
    while (at < upstream->length_count && lengths[at] < length) {
        at++;
    }
    if (at == upstream->length_count || lengths[at] != length) {
        memmove(lengths + at + 1, lengths + at, (upstream->length_count++ - at) * sizeof *lengths);
        lengths[at] = length;
    }
}

/* Last route first, so that each goes at the head of its chain. */
static bool add_routes(struct arena *arena, struct upstream_config *upstream)
{
    struct prefix_entry *entries = arena_alloc(arena, upstream->route_count, sizeof *entries);
    upstream->lengths = arena_alloc(arena, upstream->route_count, sizeof *upstream->lengths);
    if (!entries || !upstream->lengths) {
        return false;
    }
    for (size_t i = upstream->route_count; i-- > 0;) {
        const struct route_config *route = &upstream->routes[i];
        struct prefix_entry *later = find_prefix(upstream, route->path_prefix);
        if (later) {
            table_remove(&upstream->prefixes, &later->entry);
        }
        entries[i] = (struct prefix_entry){.route = route, .later = later};
        if (!table_insert(&upstream->prefixes, &entries[i].entry, route->path_prefix)) {
            return false;
        }
        add_length(upstream, route->path_prefix.len);
    }
    return true;
}

bool route_add_upstream(struct config *config, struct upstream_config *upstream)
{
    for (size_t i = 0; i < upstream->url_count; i++) {
        if (!add_url(config, upstream, &upstream->urls[i].origin)) {
            return false;
        }
    }
    return add_routes(&config->arena, upstream) &&
           table_insert(&config->names, &upstream->by_name, str_from(upstream->name));
}

void route_fini(struct config *config)
{
    for (size_t i = 0; i < config->upstream_count; i++) {
        table_fini(&config->upstreams[i].prefixes);
    }
    table_fini(&config->names);
    table_fini(&config->hosts);
    table_fini(&config->wildcards);
}
