/* The life of one worker's resolver, pool and pipes. */
#include "proxy/proxy.h"

#include "observe/log.h"

bool proxy_init(struct proxy *proxy, const struct config *config, struct fleet *fleet,
                struct error *error)
{
    struct call_context *calls = &proxy->calls;
    calls->fleet = fleet;
    calls->resolver = resolver_new(&config->dns_servers, error);
    pool_init(&calls->pool, calls->resolver);
    pipe_pool_init(&calls->pipes);
    list_init(&proxy->exchanges);
    list_init(&proxy->openings);
    list_init(&proxy->gatherings);
    return calls->resolver != NULL;
}

void proxy_fini(struct proxy *proxy)
{
    pool_fini(&proxy->calls.pool);
    pipe_pool_fini(&proxy->calls.pipes);
    resolver_free(proxy->calls.resolver);
}

void proxy_configure(struct proxy *proxy, const struct config *config)
{
    struct error error;
    proxy->calls.process = config->process;
    if (!resolver_configure(proxy->calls.resolver, &config->dns_servers, &error)) {
        LOG(LEVEL_ERROR, "name servers unchanged", LOG_TEXT("cause", error.text));
    }
}
