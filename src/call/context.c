/* The life of one thread's resolver, connections and pipes. */
#include "call/context.h"

#include "observe/log.h"

bool call_context_init(struct call_context *context, const struct address_list *name_servers,
                       struct error *error)
{
    context->resolver = resolver_new(name_servers, error);
    if (!context->resolver) {
        return false;
    }
    pool_init(&context->pool, context->resolver);
    pipe_pool_init(&context->pipes);
    return true;
}

void call_context_set_name_servers(struct call_context *context,
                                   const struct address_list *name_servers)
{
    struct error error;
    if (!resolver_configure(context->resolver, name_servers, &error)) {
        LOG(LEVEL_ERROR, "name servers unchanged", LOG_TEXT("cause", error.text));
    }
}

void call_context_fini(struct call_context *context)
{
    if (context->resolver) {
        pool_fini(&context->pool);
        pipe_pool_fini(&context->pipes);
        resolver_free(context->resolver);
    }
}
