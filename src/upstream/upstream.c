/* One upstream's shared state, and its lock. */
#include "upstream/upstream.h"

#include "io/loop.h"
#include "observe/log.h"

#include <stdlib.h>

struct upstream *upstream_new(struct str name, const struct protection_settings *settings)
{
    struct upstream *upstream = calloc(1, sizeof *upstream + name.len + 1);
    if (!upstream) {
        return NULL;
    }
    memcpy(upstream->name, name.ptr, name.len);
    pthread_mutex_init(&upstream->lock, NULL);
    protection_init(&upstream->protection, settings, loop_now_us());
    list_init(&upstream->link);
    return upstream;
}

void upstream_free(struct upstream *upstream)
{
    pthread_mutex_destroy(&upstream->lock);
    free(upstream);
}

void upstream_configure(struct upstream *upstream, const struct protection_settings *settings)
{
    upstream_lock(upstream);
    protection_configure(&upstream->protection, settings, loop_now_us());
    upstream_unlock(upstream);
}

void upstream_lock(struct upstream *upstream)
{
    pthread_mutex_lock(&upstream->lock);
}

void upstream_unlock(struct upstream *upstream)
{
    enum breaker_state state = protection_breaker_state(&upstream->protection);
    if (state != upstream->logged_breaker) {
        /* Under the lock, so that the lines of two workers keep the order of the changes. */
        upstream->logged_breaker = state;
        LOG(state == BREAKER_OPEN ? LEVEL_WARN : LEVEL_INFO, "breaker",
            LOG_TEXT("upstream", upstream->name), LOG_TEXT("state", breaker_state_name(state)));
    }
    pthread_mutex_unlock(&upstream->lock);
}
