/* Which replicas an upstream has: one for each url, or for each address of a url's name. */
#include "policy/replica.h"

#include <stdlib.h>

/* Where answers rotate and have no TTL, each one would otherwise retire the replicas in use. */
#define MIN_STAY_US SECOND_US

enum {
    MAX_PER_URL = 32
};

static struct replica *replica_at(struct list *node)
{
    return CONTAINER_OF(node, struct replica, link);
}

static bool add(struct replica_set *set, struct replica_url *url, const struct address *address,
                int64_t now_us)
{
    struct replica *replica = malloc(sizeof *replica);
    if (replica != NULL) {
        *replica = (struct replica){
            .url = url,
            .bit = UINT64_C(1) << (set->serial++ % 64),
            .listed_us = now_us,
            .address = *address,
        };
        list_append(&set->replicas, &replica->link);
    }
    return replica != NULL;
}

static void free_if_unused(struct replica *replica)
{
    if (replica->load == 0 && list_is_empty(&replica->link)) {
        free(replica);
    }
}

static void retire(struct replica *replica)
{
    list_remove(&replica->link);
    free_if_unused(replica);
}

void replica_release(struct replica *replica)
{
    if (replica != NULL) {
        replica->load--;
        free_if_unused(replica);
    }
}

static bool add_url(struct replica_set *set, unsigned index, struct str name,
                    const struct breaker_settings *settings)
{
    struct replica_url *url = &set->urls[index];
    url->index = index;
    url->name = strndup(name.ptr, name.len);
    if (set->url_count > 1 && !reachability_init(&url->alone, SCOPE_ROUTE, index + 1, settings)) {
        return false;
    }
    return url->name != NULL && add(set, url, &(struct address){0}, 0);
}

struct replica_set *replica_set_new(const struct str *names, size_t count,
                                    const struct breaker_settings *settings,
                                    struct observer *observer)
{
    struct replica_set *set = calloc(1, sizeof *set + count * sizeof *set->urls);
    if (set == NULL) {
        return NULL;
    }
    *set = (struct replica_set){.references = 1, .observer = observer, .url_count = count};
    list_init(&set->replicas);
    for (unsigned i = 0; i < count; i++) {
        if (!add_url(set, i, names[i], settings)) {
            replica_set_release(set);
            return NULL;
        }
    }
    return set;
}

struct replica_set *replica_set_hold(struct replica_set *set)
{
    set->references++;
    return set;
}

void replica_set_release(struct replica_set *set)
{
    if (set == NULL || --set->references > 0) {
        return;
    }
    LIST_EACH (node, &set->replicas) {
        retire(replica_at(node));
    }
    for (size_t i = 0; i < set->url_count; i++) {
        free(set->urls[i].name);
        free(set->urls[i].alone.scope);
    }
    free(set);
}

static struct replica *find(struct replica_set *set, const struct replica_url *url,
                            const struct address *address)
{
    LIST_EACH (node, &set->replicas) {
        if (replica_at(node)->url == url && address_equal(&replica_at(node)->address, address)) {
            return replica_at(node);
        }
    }
    return NULL;
}

struct replica *replica_claim(struct replica_set *set, const struct replica_url *url,
                              const struct address *address)
{
    struct replica *replica = find(set, url, address);
    if (replica != NULL) {
        replica->load++;
    }
    return replica;
}

/* Counts those that a later call should retire in `spared`, and returns how many it has retired. */
static size_t retire_others(struct replica_set *set, const struct replica_url *url,
                            const struct address *addresses, size_t count, int64_t now_us,
                            size_t *spared)
{
    size_t retired = 0;
    LIST_EACH (node, &set->replicas) {
        struct replica *replica = replica_at(node);
        if (replica->url != url || address_is_among(&replica->address, addresses, count)) {
            continue;
        }
        bool named = replica->address.length > 0;
        if (named && now_us < replica->listed_us + MIN_STAY_US && count + *spared < MAX_PER_URL) {
            ++*spared;
        } else {
            retired += named;
            retire(replica);
        }
    }
    return retired;
}

size_t replica_set_resolve(struct replica_set *set, struct replica_url *url,
                           const struct address *addresses, size_t count, int64_t answered_us,
                           int64_t now_us)
{
    if (answered_us <= url->resolved_us || count == 0) {
        return 0;
    }
    for (size_t i = 0; i < count; i++) {
        if (find(set, url, &addresses[i]) == NULL && !add(set, url, &addresses[i], now_us)) {
            return 0;
        }
    }
    size_t spared = 0;
    size_t retired = retire_others(set, url, addresses, count, now_us, &spared);
    /* While any is spared, the answer must go on looking new. */
    url->resolved_us = answered_us - (spared > 0);
    return retired;
}
