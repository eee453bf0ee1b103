/* Loads the listeners, applies the flags to them, and checks that they can all be bound safely. */
#include "config/load.h"

#include "base/list.h"
#include "config/route.h"
#include "config/suggest.h"

enum {
    MAX_LISTENERS = 10000
};

/* The listeners so far, by address and by port. */
struct taken {
    struct table by_name;
    struct table by_port; /* only a port's first listener: a wildcard can have no company */
};

struct taken_entry {
    struct table_entry entry;
    const struct listener_config *listener;
};

static bool link_upstream(const struct reader *reader, const struct place *place,
                          const struct config *config, struct listener_config *listener)
{
    if (!listener->upstream_name) {
        return true;
    }
    listener->upstream = route_name(config, listener->upstream_name);
    if (listener->upstream) {
        return true;
    }
    struct suggestion suggestion = {.typed = listener->upstream_name};
    for (size_t i = 0; i < config->upstream_count; i++) {
        suggestion_offer(&suggestion, config->upstreams[i].name);
    }
    struct place key = place_child(place, "upstream");
    char quoted[QUOTE_SIZE];
    reader_fail(reader, &key, "unknown upstream %s: it is not a name under upstreams",
                document_quote(key.node->text, quoted));
    return suggestion_append(&suggestion, reader->error);
}

static bool collide(const struct listener_config *a, const struct listener_config *b)
{
    if (a->systemd_name || b->systemd_name) {
        return strcmp(a->name, b->name) == 0;
    }
    return address_covers(&a->address, &b->address) || address_covers(&b->address, &a->address);
}

/* The family and the port, with which both kinds of IP address begin. */
static struct str port_key(const struct listener_config *listener)
{
    return (struct str){(const char *)&listener->address.any,
                        offsetof(struct sockaddr_in, sin_addr)};
}

static const struct listener_config *find_rival(const struct table *table, struct str key,
                                                const struct listener_config *listener)
{
    struct table_entry *entry = table_find(table, key);
    const struct listener_config *other =
        entry ? CONTAINER_OF(entry, struct taken_entry, entry)->listener : NULL;
    return other && collide(listener, other) ? other : NULL;
}

static bool take(struct arena *arena, struct table *table, struct str key,
                 const struct listener_config *listener)
{
    if (table_find(table, key)) {
        return true;
    }
    struct taken_entry *taken = arena_alloc(arena, 1, sizeof *taken);
    if (taken) {
        taken->listener = listener;
    }
    return taken && table_insert(table, &taken->entry, key);
}

static bool check_tls(const struct reader *reader, const struct place *place,
                      const struct listener_tls_settings *tls)
{
    struct place section = place_child(place, "tls");
    return !section.node || (tls->cert_file && tls->key_file) ||
           reader_fail(reader, &section,
                       "it needs a cert_file and a key_file; for one file that holds both, name it "
                       "twice");
}

/* `flag` names the flag that gave the address, if one did. */
static bool check_address(const struct reader *reader, const struct place *place, const char *flag,
                          struct taken *taken, const struct config *config,
                          const struct listener_config *listener)
{
    struct place address = flag ? (struct place){.key = flag} : place_child(place, "address");
    if (!address_is_loopback(&listener->address) && !node_get(place->node, "allow_clients")) {
        const char *section = listener == &config->admin ? "admin" : "listeners";
        return reader_fail(reader, &address,
                           "%s is not a loopback address, so allow_clients must say who may "
                           "connect, as in `%s: {address: \"%s\", allow_clients: [10.0.0.0/8]}`%s",
                           listener->name, section, listener->name,
                           flag ? "; put that in a file and run retryd -c FILE" : "");
    }
    struct str name = str_from(listener->name);
    const struct listener_config *rival = find_rival(&taken->by_name, name, listener);
    rival = rival ? rival : find_rival(&taken->by_port, port_key(listener), listener);
    if (rival) {
        return reader_fail(reader, &address, "duplicate address: %s is taken by listeners[%td]",
                           listener->name, rival - config->listeners);
    }
    return (take(reader->arena, &taken->by_name, name, listener) &&
            take(reader->arena, &taken->by_port, port_key(listener), listener)) ||
           reader_fail(reader, &address, "out of memory");
}

static bool finish(const struct reader *reader, const struct place *place, const char *flag_address,
                   struct taken *taken, const struct config *config,
                   struct listener_config *listener)
{
    const char *flag = listener == &config->admin ? "--admin" : "--listen";
    if (flag_address &&
        !reader_set(reader, flag, flag_address, option_find(admin_options, "address"), listener)) {
        return false;
    }
    return !listener->name ||
           (link_upstream(reader, place, config, listener) &&
            check_address(reader, place, flag_address ? flag : NULL, taken, config, listener) &&
            check_tls(reader, place, &listener->tls));
}

/* The flags speak of one listener: the first. */
static bool add_listener(const struct reader *reader, const struct place *place,
                         const struct config_source *source, struct taken *taken,
                         struct config *config)
{
    struct listener_config *listener = &config->listeners[config->listener_count];
    bool first = config->listener_count == 0;
    if (!reader_set_defaults(reader, listener_options, listener) ||
        !reader_read(reader, place, listener_options, listener)) {
        return false;
    }
    if (first && source->upstream) {
        listener->upstream_name = FLAG_UPSTREAM_NAME;
    }
    if (!finish(reader, place, first ? source->listen : NULL, taken, config, listener)) {
        return false;
    }
    config->listener_count++;
    return true;
}

static bool add_listeners(const struct reader *reader, const struct place *top,
                          const struct config_source *source, struct taken *taken,
                          struct config *config)
{
    struct place list = place_child(top, "listeners");
    struct place admin = place_child(top, "admin");
    struct member single;
    size_t count = 0;
    const struct member *item = reader_items(list.node, &single, &count);
    if (count > MAX_LISTENERS) {
        return reader_fail(reader, &list, "too many: the limit is %d", MAX_LISTENERS);
    }
    if (count == 0) {
        single = (struct member){0};
        item = &single;
        count = 1;
    }
    config->listeners = reader_allocate(reader, &list, count, sizeof *config->listeners);
    if (!config->listeners) {
        return false;
    }
    for (size_t i = 0; item; item = item->next, i++) {
        struct place place = {.parent = &list, .index = i, .node = item->value};
        if (!add_listener(reader, &place, source, taken, config)) {
            return false;
        }
    }
    return finish(reader, &admin, source->admin, taken, config, &config->admin);
}

bool load_listeners(const struct reader *reader, const struct place *top,
                    const struct config_source *source, struct config *config)
{
    struct taken taken = {0};
    bool loaded = add_listeners(reader, top, source, &taken, config);
    table_fini(&taken.by_name);
    table_fini(&taken.by_port);
    return loaded;
}
