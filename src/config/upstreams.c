/* Loads the upstreams and their routes, each on top of the policy that it inherits. */
#include "config/load.h"

#include "config/environment.h"
#include "config/profile.h"
#include "config/route.h"

static bool read_routes(const struct reader *reader, const struct level *level,
                        const struct config *config, struct upstream_config *upstream)
{
    struct place list = place_child(level->place, "routes");
    struct member single;
    const struct member *item = reader_items(list.node, &single, &upstream->route_count);
    upstream->routes =
        reader_allocate(reader, &list, upstream->route_count, sizeof *upstream->routes);
    if (!upstream->routes) {
        return false;
    }
    for (size_t i = 0; item; item = item->next, i++) {
        struct place place = {.parent = &list, .index = i, .node = item->value};
        struct route_config *route = &upstream->routes[i];
        *route = (struct route_config){.path_prefix = STR(""), .policy = upstream->policy};
        if (!reader_read(reader, &place, route_options, route) ||
            !load_finish_policy(reader, &(struct level){level, &place}, config, &route->policy)) {
            return false;
        }
    }
    return true;
}

static bool check_urls(const struct reader *reader, const struct place *place,
                       const struct upstream_config *upstream)
{
    struct place url = place_child(place, "url");
    if (upstream->url_count == 0) {
        return reader_fail(reader, place,
                           "an upstream needs a url indented under its name, as in "
                           "url: http://HOST:PORT");
    }
    return upstream->url_count <= MAX_REPLICAS ||
           reader_fail(reader, &url, "too many replicas: the limit is %d", MAX_REPLICAS);
}

bool load_check_tls(const struct reader *reader, const struct place *owner,
                    const struct tls_settings *tls)
{
    struct place section = place_child(owner, "tls");
    return !tls->cert_file == !tls->key_file ||
           reader_fail(reader, &section, "%s; for one file that holds both, name it twice",
                       tls->cert_file ? "cert_file needs key_file" : "key_file needs cert_file");
}

static bool check_tls(const struct reader *reader, const struct place *place,
                      struct upstream_config *upstream)
{
    const struct node *section = node_get(place->node, "tls");
    if (section) {
        upstream->tls_line = section->line;
        upstream->tls_column = section->column;
    }
    return load_check_tls(reader, place, &upstream->tls);
}

static bool claim_hosts(const struct reader *reader, const struct place *place,
                        struct config *config, const struct upstream_config *upstream)
{
    struct place hosts = place_child(place, "hosts");
    struct member single;
    size_t count = 0;
    const struct member *item = reader_items(hosts.node, &single, &count);
    for (size_t i = 0; item; item = item->next, i++) {
        const struct upstream_config *owner =
            route_claim_host(config, upstream, upstream->hosts.items[i]);
        hosts.node = item->value;
        if (!owner) {
            return reader_fail(reader, &hosts, "out of memory");
        }
        if (owner != upstream) {
            char quoted[QUOTE_SIZE];
            return reader_fail(reader, &hosts, "%s already belongs to the upstream \"%s\"",
                               document_quote(item->value->text, quoted), owner->name);
        }
    }
    return true;
}

/* The document is gone by the time that config_warn runs. */
static bool note_empty_variable(const struct reader *reader, const struct place *place,
                                struct upstream_config *upstream)
{
    const struct node *headers = node_get(place->node, "headers");
    for (const struct member *field = headers ? headers->members : NULL; field;
         field = field->next) {
        struct str variable = environment_find_empty(field->value->text);
        if (variable.len > 0) {
            upstream->empty_variable = arena_copy(reader->arena, variable);
            return upstream->empty_variable || reader_fail(reader, place, "out of memory");
        }
    }
    return true;
}

static bool read_name(const struct reader *reader, const struct place *map, const struct node *key,
                      struct upstream_config *upstream)
{
    struct value_input input = {.arena = reader->arena, .error = reader->error};
    struct place place = {.parent = map->parent, .key = map->key, .node = key};
    input.text = value_copy(&input, str_from(key->text));
    return (input.text && type_name.parse(&input, &upstream->name)) ||
           reader_fail(reader, &place, "%s", reader->error->text);
}

static bool add_upstream(const struct reader *reader, const struct place *map,
                         const struct member *member, const char *flag_url, struct config *config)
{
    struct upstream_config *upstream = &config->upstreams[config->upstream_count];
    *upstream = (struct upstream_config){
        .index = config->upstream_count++, .rewrite_location = true, .policy = config->defaults};
    struct place defaults = place_child(map->parent, "defaults");
    struct place place = {.parent = map, .key = member->key->text, .node = member->value};
    struct level level = {&(struct level){.place = &defaults}, &place};
    if (!read_name(reader, map, member->key, upstream) ||
        !reader_read(reader, &place, upstream_options, upstream) ||
        !load_finish_policy(reader, &level, config, &upstream->policy)) {
        return false;
    }
    if (flag_url && strcmp(upstream->name, FLAG_UPSTREAM_NAME) == 0 &&
        !reader_set(reader, "--upstream", flag_url, option_find(upstream_options, "url"),
                    upstream)) {
        return false;
    }
    return check_urls(reader, &place, upstream) && check_tls(reader, &place, upstream) &&
           note_empty_variable(reader, &place, upstream) &&
           read_routes(reader, &level, config, upstream) &&
           claim_hosts(reader, &place, config, upstream) &&
           (route_add_upstream(config, upstream) || reader_fail(reader, &place, "out of memory"));
}

static bool lacks_names(const struct node *upstreams)
{
    const struct node *url = node_get(upstreams, "url");
    return upstreams->kind == NODE_SCALAR || (upstreams->kind == NODE_LIST && upstreams->members) ||
           (url && url->kind != NODE_MAP);
}

/* Shows the name as it was written, so nothing that came from the environment. */
static bool reject_fallback(const struct reader *reader, const struct place *place)
{
    char quoted[QUOTE_SIZE];
    const char *text = place->node->text;
    return strstr(text, "://") ? reader_fail(reader, place, "name another upstream, not a url")
                               : reader_fail(reader, place, "no upstream is named %s",
                                             document_quote(text, quoted));
}

static bool link_fallback(const struct reader *reader, const struct place *place,
                          const struct config *config, struct upstream_config *upstream)
{
    const struct upstream_config *last = upstream;
    for (int length = 0; last->fallback_name; length++) {
        const struct upstream_config *next = route_name(config, last->fallback_name);
        if (!next) {
            return length > 0 || reject_fallback(reader, place);
        }
        if (next == upstream) {
            return reader_fail(reader, place, "it leads back to \"%s\", which makes a cycle",
                               upstream->name);
        }
        if (length == MAX_FALLBACKS) {
            return reader_fail(reader, place, "the chain has a cycle, or more than %d fallbacks",
                               MAX_FALLBACKS);
        }
        upstream->fallback = length == 0 ? next : upstream->fallback;
        last = next;
    }
    return true;
}

static bool link_fallbacks(const struct reader *reader, const struct place *map,
                           struct config *config)
{
    const struct member *member = map->node ? map->node->members : NULL;
    for (size_t i = 0; member; member = member->next, i++) {
        struct place place = {.parent = map, .key = member->key->text, .node = member->value};
        struct place fallback = place_child(&place, "fallback");
        if (!link_fallback(reader, &fallback, config, &config->upstreams[i])) {
            return false;
        }
    }
    return true;
}

bool load_upstreams(const struct reader *reader, const struct place *top, const char *url,
                    struct config *config)
{
    struct place map = place_child(top, "upstreams");
    const struct member *member = map.node ? map.node->members : NULL;
    if (map.node && lacks_names(map.node)) {
        return reader_fail(reader, &map, "expected a name for each, as in billing: {url: ...}");
    }
    config->upstreams =
        reader_allocate(reader, &map, node_count(map.node) + 1, sizeof *config->upstreams);
    if (!config->upstreams || !profiles_load(reader->error)) {
        return false;
    }
    for (; member; member = member->next) {
        if (!add_upstream(reader, &map, member, url, config)) {
            return false;
        }
    }
    struct member implied = {.key = &(struct node){.text = FLAG_UPSTREAM_NAME}};
    return (!url || route_name(config, FLAG_UPSTREAM_NAME) ||
            add_upstream(reader, &map, &implied, url, config)) &&
           link_fallbacks(reader, &map, config);
}
