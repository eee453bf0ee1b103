/* Two tables of upstreams: those that the config lists, and a bounded one of the rest. */
#include "upstream/registry.h"

#include "config/profile.h"
#include "config/route.h"
#include "io/loop.h"

#include <stdlib.h>

struct upstream_table {
    struct table by_name;
    struct list by_use; /* the longest unused first */
};

struct registry {
    pthread_mutex_t lock; /* taken before an upstream's */
    struct upstream_table listed;
    struct upstream_table unlisted;
    struct policy defaults; /* its lists belong to a config that may be gone, and are never read */
    int fleet_size;
    bool fleet_connected;
};

static struct upstream *upstream_at(struct list *node)
{
    return CONTAINER_OF(node, struct upstream, link);
}

static void forget(struct upstream_table *table, struct upstream *upstream)
{
    table_remove(&table->by_name, &upstream->entry);
    list_remove(&upstream->link);
    if (!upstream->listed) {
        tally_retire(&upstream->tally);
    }
    upstream_free(upstream);
}

static void forget_unpinned(struct upstream_table *table, size_t most)
{
    LIST_EACH (node, &table->by_use) {
        if (atomic_load(&upstream_at(node)->pins) == 0) {
            forget(table, upstream_at(node));
            if (--most == 0) {
                return;
            }
        }
    }
}

struct registry *registry_new(void)
{
    struct registry *registry = calloc(1, sizeof *registry);
    if (registry) {
        pthread_mutex_init(&registry->lock, NULL);
        list_init(&registry->listed.by_use);
        list_init(&registry->unlisted.by_use);
    }
    return registry;
}

void registry_free(struct registry *registry)
{
    if (!registry) {
        return;
    }
    forget_unpinned(&registry->listed, SIZE_MAX);
    forget_unpinned(&registry->unlisted, SIZE_MAX);
    table_fini(&registry->listed.by_name);
    table_fini(&registry->unlisted.by_name);
    pthread_mutex_destroy(&registry->lock);
    free(registry);
}

static void apply_fleet(struct upstream *upstream, void *context)
{
    const struct registry *registry = context;
    upstream_lock(upstream);
    budget_set_fleet(&upstream->protection.budget, registry->fleet_connected, registry->fleet_size,
                     loop_now_us());
    upstream_unlock(upstream);
}

static struct upstream *find(struct upstream_table *table, struct str name)
{
    struct table_entry *entry = table_find(&table->by_name, name);
    return entry ? CONTAINER_OF(entry, struct upstream, entry) : NULL;
}

static struct configured_faults faults_of(const struct policy *policy,
                                          const struct route_config *routes, size_t route_count)
{
    struct configured_faults found = {policy->faults, faults_are_on(&policy->faults), 0};
    for (size_t i = 0; i < route_count; i++) {
        if (faults_are_on(&routes[i].policy.faults) && found.routes++ == 0 && !found.whole) {
            found.first = routes[i].policy.faults;
        }
    }
    return found;
}

/* `origin` is NULL for a listed one. */
static struct upstream *add(struct registry *registry, struct str name, const struct origin *origin,
                            const struct protection_settings *settings)
{
    struct upstream_table *table = origin ? &registry->unlisted : &registry->listed;
    struct upstream *upstream = upstream_new(name, origin, settings);
    if (!upstream) {
        return NULL;
    }
    if (!table_insert(&table->by_name, &upstream->entry, str_from(upstream->name))) {
        upstream_free(upstream);
        return NULL;
    }
    list_append(&table->by_use, &upstream->link);
    if (origin) {
        upstream->configured_faults = faults_of(&registry->defaults, NULL, 0);
    }
    apply_fleet(upstream, registry);
    return upstream;
}

struct upstream *registry_pin_listed(struct registry *registry, const char *name,
                                     const struct protection_settings *settings)
{
    pthread_mutex_lock(&registry->lock);
    struct upstream *upstream = find(&registry->listed, str_from(name));
    if (!upstream) {
        upstream = add(registry, str_from(name), NULL, settings);
    }
    if (upstream) {
        upstream_pin(upstream);
    }
    pthread_mutex_unlock(&registry->lock);
    return upstream;
}

static bool make_room(struct upstream_table *table)
{
    if (table->by_name.count == REGISTRY_MAX_UNLISTED) {
        forget_unpinned(table, 1);
    }
    return table->by_name.count < REGISTRY_MAX_UNLISTED;
}

struct upstream *registry_pin_unlisted(struct registry *registry, const struct origin *origin)
{
    char text[ORIGIN_TEXT_SIZE];
    struct str name = origin_format(origin, text);
    struct upstream_table *table = &registry->unlisted;
    pthread_mutex_lock(&registry->lock);
    struct upstream *upstream = find(table, name);
    if (!upstream && make_room(table)) {
        struct protection_settings settings = profile_protection(&registry->defaults, origin->host);
        upstream = add(registry, name, origin, &settings);
    }
    if (upstream) {
        list_remove(&upstream->link);
        list_append(&table->by_use, &upstream->link);
        upstream_pin(upstream);
    }
    pthread_mutex_unlock(&registry->lock);
    return upstream;
}

struct upstream *registry_pin_known(struct registry *registry, const char *name)
{
    pthread_mutex_lock(&registry->lock);
    struct upstream *upstream = find(&registry->listed, str_from(name));
    if (!upstream) {
        upstream = find(&registry->unlisted, str_from(name));
    }
    if (upstream) {
        upstream_pin(upstream);
    }
    pthread_mutex_unlock(&registry->lock);
    return upstream;
}

void registry_configure_unlisted(struct registry *registry, const struct policy *defaults)
{
    pthread_mutex_lock(&registry->lock);
    registry->defaults = *defaults;
    LIST_EACH (node, &registry->unlisted.by_use) {
        struct upstream *upstream = upstream_at(node);
        struct protection_settings settings = profile_protection(defaults, upstream->origin.host);
        upstream_configure(upstream, &settings, NULL);
    }
    pthread_mutex_unlock(&registry->lock);
}

static void visit_all(struct registry *registry, void (*visit)(struct upstream *, void *context),
                      void *context)
{
    LIST_EACH (node, &registry->listed.by_use) {
        visit(upstream_at(node), context);
    }
    LIST_EACH (node, &registry->unlisted.by_use) {
        visit(upstream_at(node), context);
    }
}

static void note_faults(struct upstream *upstream, void *context)
{
    const struct config *config = context;
    const struct upstream_config *own = route_name(config, upstream->name);
    struct configured_faults faults = {0};
    if (!upstream->listed) {
        faults = faults_of(&config->defaults, NULL, 0);
    } else if (own) {
        faults = faults_of(&own->policy, own->routes, own->route_count);
    }
    upstream_lock(upstream);
    upstream->configured_faults = faults;
    upstream_unlock(upstream);
}

void registry_note_faults(struct registry *registry, const struct config *config)
{
    registry_visit(registry, note_faults, (void *)config);
}

void registry_set_fleet_size(struct registry *registry, int size, bool connected)
{
    pthread_mutex_lock(&registry->lock);
    registry->fleet_size = size;
    registry->fleet_connected = connected;
    visit_all(registry, apply_fleet, registry);
    pthread_mutex_unlock(&registry->lock);
}

static void sweep_traffic(struct upstream *upstream, void *context)
{
    (void)context;
    upstream_lock(upstream);
    protection_sweep(&upstream->protection, loop_now_us());
    upstream_unlock(upstream);
}

void registry_sweep(struct registry *registry)
{
    pthread_mutex_lock(&registry->lock);
    visit_all(registry, sweep_traffic, NULL);
    forget_unpinned(&registry->listed, SIZE_MAX);
    pthread_mutex_unlock(&registry->lock);
}

void registry_visit(struct registry *registry, void (*visit)(struct upstream *, void *context),
                    void *context)
{
    pthread_mutex_lock(&registry->lock);
    visit_all(registry, visit, context);
    pthread_mutex_unlock(&registry->lock);
}
