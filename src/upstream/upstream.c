/* One upstream's shared state, and its lock. */
#include "upstream/upstream.h"

#include "io/loop.h"
#include "observe/changes.h"

#include <stdlib.h>

/* It runs under the lock, so that the lines of two workers keep the order of the changes. */
static void on_change(struct observer *observer, const struct change *change)
{
    log_change(CONTAINER_OF(observer, struct upstream, protection.observer)->name, change);
}

struct upstream *upstream_new(struct str name, const struct origin *origin,
                              const struct protection_settings *settings)
{
    struct upstream *upstream = calloc(1, sizeof *upstream + name.len + 1);
    if (!upstream) {
        return NULL;
    }
    memcpy(upstream->name, name.ptr, name.len);
    pthread_mutex_init(&upstream->lock, NULL);
    list_init(&upstream->link);
    list_init(&upstream->awaited);
    upstream->listed = !origin;
    bool ready = protection_init(&upstream->protection, settings, loop_now_us());
    upstream->protection.observer.on_change = on_change;
    if (origin) {
        upstream->origin = *origin;
        upstream->replicas = protection_new_replicas(&upstream->protection, &name, 1);
    }
    if (!ready || (origin && !upstream->replicas)) {
        upstream_free(upstream);
        return NULL;
    }
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    replica_set_release(upstream->replicas);
    protection_fini(&upstream->protection);
    tally_fini(&upstream->tally);
    pthread_mutex_destroy(&upstream->lock);
    free(upstream);
}

void upstream_configure(struct upstream *upstream, const struct protection_settings *settings,
                        struct replica_set *replicas)
{
    upstream_lock(upstream);
    if (replicas && replicas != upstream->replicas) {
        /* The waits were named by other servers. */
        hold_table_clear(&upstream->protection.holds);
        replica_set_hold(replicas);
        replica_set_release(upstream->replicas);
        upstream->replicas = replicas;
    }
    protection_configure(&upstream->protection, settings, loop_now_us());
    upstream_unlock(upstream);
}

static bool has_urls(const struct replica_set *set, const struct str *names, size_t count)
{
    bool same = set && set->url_count == count;
    for (size_t i = 0; same && i < count; i++) {
        same = str_equal(str_from(set->urls[i].name), names[i]);
    }
    return same;
}

struct replica_set *upstream_replicas_for(struct upstream *upstream,
                                          const struct upstream_config *config)
{
    char texts[MAX_REPLICAS][ORIGIN_TEXT_SIZE];
    struct str names[MAX_REPLICAS];
    for (size_t i = 0; i < config->url_count; i++) {
        names[i] = origin_format(&config->urls[i].origin, texts[i]);
    }
    upstream_lock(upstream);
    struct replica_set *set =
        has_urls(upstream->replicas, names, config->url_count)
            ? replica_set_hold(upstream->replicas)
            : protection_new_replicas(&upstream->protection, names, config->url_count);
    upstream_unlock(upstream);
    return set;
}

void upstream_override(struct upstream *upstream, const struct overrides *overrides)
{
    upstream_lock(upstream);
    upstream->overrides = *overrides;
    protection_force_breaker(&upstream->protection, overrides->breaker);
    atomic_store(&upstream->faults_overridden, overrides->faults_until_us != 0);
    upstream_unlock(upstream);
}

void upstream_pin(struct upstream *upstream)
{
    atomic_fetch_add(&upstream->pins, 1);
}

void upstream_unpin(struct upstream *upstream)
{
    atomic_fetch_sub(&upstream->pins, 1);
}

void upstream_hold(struct upstream *upstream, struct replica_set *replicas)
{
    upstream_pin(upstream);
    upstream_lock(upstream);
    replica_set_hold(replicas);
    upstream_unlock(upstream);
}

void upstream_release(struct upstream *upstream, struct replica_set *replicas)
{
    upstream_lock(upstream);
    replica_set_release(replicas);
    upstream_unlock(upstream);
    upstream_unpin(upstream);
}

void upstream_lock(struct upstream *upstream)
{
    pthread_mutex_lock(&upstream->lock);
}

void upstream_unlock(struct upstream *upstream)
{
    pthread_mutex_unlock(&upstream->lock);
}
