/* A start, a reload and `retryd check` all read the files here, so they fail alike. */
#include "proxy/keys.h"

#include "tls/server.h"

#include <stdlib.h>

/* The exporter makes a context of its own, which outlives the config. */
static bool can_meet_collector(const struct tracing_settings *tracing, struct error *error)
{
    if (tracing->otlp.origin.scheme != SCHEME_HTTPS) {
        return true;
    }
    struct tls_context *context = tls_context_new(&tracing->tls, error);
    bool made = context != NULL;
    tls_context_free(context);
    return made;
}

bool keys_load(struct keys *keys, const struct config *config, const char *source,
               struct error *error)
{
    struct error cause;
    *keys =
        (struct keys){.listeners = calloc(config->listener_count, sizeof(struct tls_context *))};
    if (!keys->listeners) {
        return error_set(error, "out of memory");
    }
    keys->listener_count = config->listener_count;
    for (size_t i = 0; i < config->listener_count; i++) {
        const struct listener_tls_settings *tls = &config->listeners[i].tls;
        if (tls->cert_file && !(keys->listeners[i] = tls_context_new_listener(tls, &cause))) {
            return error_set(error, "%s: listeners[%zu]: %s", source, i, cause.text);
        }
    }
    const struct intercept_settings *intercept = &config->forward.intercept;
    if (intercept->hosts.count > 0 && !(keys->issuer = issuer_new(intercept, &cause))) {
        return error_set(error, "%s: %s", source, cause.text);
    }
    if (config->fleet.secure && !(keys->fleet = tls_context_new(&config->fleet.tls, &cause))) {
        return error_set(error, "%s: fleet: %s", source, cause.text);
    }
    return can_meet_collector(&config->tracing, &cause) ||
           error_set(error, "%s: tracing: %s", source, cause.text);
}

void keys_fini(struct keys *keys)
{
    for (size_t i = 0; i < keys->listener_count; i++) {
        tls_context_free(keys->listeners[i]);
    }
    free(keys->listeners);
    tls_context_free(keys->fleet);
    issuer_free(keys->issuer);
}
