/* retryd check: does all that a start or a reload would, short of binding. */
#include "cli/commands.h"

#include "base/units.h"
#include "cli/print.h"
#include "proxy/keys.h"
#include "tls/tls.h"

#include <stdio.h>

struct warnings {
    const char *source;
    size_t count;
};

static void on_warning(const char *line, void *context)
{
    struct warnings *warnings = context;
    fprintf(stderr, "%s: warning: %s\n", warnings->source, line);
    warnings->count++;
}

static bool open_tls_files(const struct config *config, const char *source)
{
    for (size_t i = 0; i < config->upstream_count; i++) {
        const struct upstream_config *upstream = &config->upstreams[i];
        if (!upstream->tls.ca_file && !upstream->tls.cert_file) {
            continue;
        }
        struct error error;
        struct tls_context *context = tls_context_new(&upstream->tls, &error);
        if (!context) {
            fprintf(stderr, "%s:%u:%u: upstreams.%s: %s\n", source, upstream->tls_line,
                    upstream->tls_column, upstream->name, error.text);
            return false;
        }
        tls_context_free(context);
    }
    return true;
}

static bool open_keys(const struct config *config, const char *source)
{
    struct keys keys;
    struct error error;
    bool loaded = keys_load(&keys, config, source, &error);
    keys_fini(&keys);
    if (!loaded) {
        fprintf(stderr, "%s\n", error.text);
    }
    return loaded;
}

static void print_count(size_t count, const char *noun, const char *after)
{
    printf("%zu %s%s%s", count, noun, units_plural(count), after);
}

int command_check(const struct config_source *source)
{
    struct error error;
    struct config *config = config_load(source, &error);
    if (!config) {
        return print_failure(EXIT_USAGE, &error);
    }
    struct warnings warnings = {source->file ? source->file : "command line", 0};
    bool valid = open_keys(config, warnings.source) && open_tls_files(config, warnings.source);
    if (valid) {
        config_warn(config, on_warning, &warnings);
        printf("%s: ok, with ", warnings.source);
        print_count(config->listener_count, "listener", " and ");
        print_count(config->upstream_count, "upstream", warnings.count > 0 ? "; " : "\n");
    }
    if (warnings.count > 0) {
        print_count(warnings.count, "warning", "\n");
    }
    tls_forget_system_trust();
    config_free(config);
    return valid ? EXIT_OK : EXIT_USAGE;
}
