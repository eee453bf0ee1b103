/* The life of one worker's resolver, pool and pipes. */
#include "proxy/proxy.h"

#include "observe/log.h"
#include "proxy/exchange.h"

bool proxy_init(struct proxy *proxy, const struct config *config, struct fleet *fleet,
                struct error *error)
{
    proxy->fleet = fleet;
    proxy->resolver = resolver_new(&config->dns_servers, error);
    pool_init(&proxy->pool, proxy->resolver);
    pipe_pool_init(&proxy->pipes);
    list_init(&proxy->exchanges);
    return proxy->resolver != NULL;
}

void proxy_fini(struct proxy *proxy)
{
    LIST_EACH (node, &proxy->exchanges) {
        exchange_cancel(CONTAINER_OF(node, struct exchange, link));
    }
    pool_fini(&proxy->pool);
    pipe_pool_fini(&proxy->pipes);
    if (proxy->resolver) {
        resolver_free(proxy->resolver);
    }
}

void proxy_configure(struct proxy *proxy, const struct config *config)
{
    struct error error;
    if (!resolver_configure(proxy->resolver, &config->dns_servers, &error)) {
        LOG(LEVEL_ERROR, "name servers unchanged", LOG_TEXT("cause", error.text));
    }
    pool_close_variants(&proxy->pool);
}
