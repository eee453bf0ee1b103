/* Sets up what one worker's requests share, and follows reloads. */
#include "proxy/proxy.h"

bool proxy_init(struct proxy *proxy, const struct config *config, struct fleet *fleet,
                struct error *error)
{
    list_init(&proxy->exchanges);
    list_init(&proxy->openings);
    list_init(&proxy->gatherings);
    proxy->calls.fleet = fleet;
    return call_context_init(&proxy->calls, &config->dns_servers, error);
}

void proxy_fini(struct proxy *proxy)
{
    call_context_fini(&proxy->calls);
}

void proxy_configure(struct proxy *proxy, const struct config *config)
{
    proxy->calls.process = config->process;
    call_context_set_name_servers(&proxy->calls, &config->dns_servers);
}
