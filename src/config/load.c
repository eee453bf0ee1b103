/* Loads a whole configuration, and checks what spans its sections. */
#include "config/config.h"

#include "config/load.h"
#include "config/route.h"

#include <stdlib.h>

static bool check_intercept(const struct reader *reader, const struct place *top,
                            const struct intercept_settings *intercept)
{
    struct place forward = place_child(top, "forward");
    struct place place = place_child(&forward, "intercept");
    return intercept->hosts.count == 0 || (intercept->cert_file && intercept->key_file) ||
           reader_fail(reader, &place,
                       "hosts needs a cert_file and a key_file; `retryd ca DIR` writes both");
}

static bool check_parent(const struct reader *reader, const struct place *top,
                         const struct config *config)
{
    struct place place = place_child(top, "parent");
    const struct parent_proxy *parent = config->parent.secure;
    const struct listener_config *own = parent ? route_listener(config, &parent->server) : NULL;
    return !own || reader_fail(reader, &place, "url is retryd's own listener, %s", own->name);
}

static bool finish_fleet(const struct reader *reader, const struct place *top,
                         struct fleet_settings *fleet)
{
    struct place place = place_child(top, "fleet");
    struct place redis = place_child(&place, "redis");
    struct place sentinel = place_child(&place, "sentinel");
    if (!fleet->sentinel.master != (fleet->sentinel.addresses.count == 0)) {
        return reader_fail(reader, &sentinel, "it needs both a master and addresses");
    }
    if (fleet->sentinel.addresses.count > MAX_SENTINELS) {
        return reader_fail(reader, &sentinel, "too many addresses: the limit is %d", MAX_SENTINELS);
    }
    if (fleet->sentinel.user && !fleet->sentinel.password) {
        return reader_fail(reader, &sentinel, "user needs a password");
    }
    if (fleet->sentinel.master && fleet->server.scheme == SCHEME_UNIX) {
        return reader_fail(reader, &redis, "with sentinel, it must be redis:// or rediss://");
    }
    if (!fleet->sentinel.master && fleet->enabled && fleet->server.host[0] == '\0') {
        return reader_fail(
            reader, &redis,
            "the host is missing; expected redis://[USER:PASSWORD@]HOST[:PORT][/DB]");
    }
    fleet->enabled |= fleet->sentinel.master != NULL;
    return load_check_tls(reader, &place, &fleet->tls);
}

static bool finish_tracing(const struct reader *reader, const struct place *top,
                           struct tracing_settings *tracing)
{
    struct place place = place_child(top, "tracing");
    tracing->written = node_count(place.node) > 0;
    return load_check_tls(reader, &place, &tracing->tls);
}

static bool check_control(const struct reader *reader, const struct place *top,
                          const struct config *config)
{
    struct place admin = place_child(top, "admin");
    struct place place = place_child(&admin, "control");
    for (size_t i = 0; config->admin.control && i <= config->listener_count; i++) {
        const char *name =
            i < config->listener_count ? config->listeners[i].name : config->admin.name;
        if (name && strcmp(name, config->admin.control) == 0) {
            return reader_fail(reader, &place, "duplicate address: a listener has %s", name);
        }
    }
    return true;
}

static bool fill(struct config *config, const struct document *document,
                 const struct config_source *source, struct error *error)
{
    struct reader reader = {document, &config->arena, error};
    struct place top = {.node = document->root};
    struct place defaults = place_child(&top, "defaults");
    if (!reader_set_defaults(&reader, config_options, config)) {
        return false;
    }
    if (source->set_defaults) {
        source->set_defaults(config);
    }
    return reader_read(&reader, &top, config_options, config) &&
           load_finish_policy(&reader, &(struct level){.place = &defaults}, config,
                              &config->defaults) &&
           load_upstreams(&reader, &top, source->upstream, config) &&
           load_listeners(&reader, &top, source, config) &&
           check_intercept(&reader, &top, &config->forward.intercept) &&
           check_parent(&reader, &top, config) && check_control(&reader, &top, config) &&
           finish_fleet(&reader, &top, &config->fleet) &&
           finish_tracing(&reader, &top, &config->tracing) &&
           (!source->amend || source->amend(config, source, error));
}

struct config *config_load(const struct config_source *source, struct error *error)
{
    struct config *config = calloc(1, sizeof *config);
    if (!config) {
        error_set(error, "out of memory");
        return NULL;
    }
    struct document document = {0};
    if ((source->file && !document_load(&document, source->file, error)) ||
        !fill(config, &document, source, error)) {
        config_free(config);
        config = NULL;
    }
    document_fini(&document);
    return config;
}

void config_free(struct config *config)
{
    if (config) {
        route_fini(config);
        arena_fini(&config->arena);
        free(config);
    }
}
