/*
 * Each tool has its own way to be told of a CA, and most of those replace the tool's trust instead
 * of adding to it. So the system's CAs, those that the tools' settings name, and retryd's own go
 * into one bundle, and every tool is pointed at that.
 *
 * Some tools have CAs built in, for which the system's stand in. Where there is nothing to stand in
 * for them, the tool keeps them: retryd tunnels what it cannot verify, and the tool judges it.
 */
#include "exec/trust.h"

#include "exec/inherited.h"
#include "exec/java.h"
#include "observe/log.h"

#include <stdlib.h>

/* These replace a tool's trust. */
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",      "AWS_CA_BUNDLE",  "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

static bool inherit_variables(struct bundle *bundle, const struct variables *variables)
{
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++) {
        found |= bundle_add_path(bundle, variables_get(variables, bundle_variables[i]));
    }
    return found;
}

static bool write_bundle(const struct bundle *bundle, const struct scratch *scratch,
                         const char *name, char path[PATH_MAX], struct error *error)
{
    FILE *file = scratch_open(scratch, name, 0644, path);
    if (file) {
        bundle_write_pem(bundle, file);
    }
    return scratch_close(file, path, error);
}

/* Node adds this file to its own CAs, and reads it at every start, so it holds as few as it can. */
static bool tell_node(struct variables *variables, const struct scratch *scratch,
                      struct bundle *bundle, struct error *error)
{
    char path[PATH_MAX];
    bundle_add_path(bundle, variables_get(variables, "NODE_EXTRA_CA_CERTS"));
    bool written = write_bundle(bundle, scratch, "extra.pem", path, error);
    variables_set(variables, "NODE_EXTRA_CA_CERTS", "%s", path);
    return written;
}

/* apt and wget take a CA from no variable, but each takes a file of settings from one. */
static const struct settings_file {
    const char *variable;
    const char *usual; /* the file that is read when the variable is unset */
    const char *before_path, *after_path;
} settings_files[] = {
    {"APT_CONFIG", "/dev/null", "Acquire::https::CaInfo \"", "\";"},
    {"SYSTEM_WGETRC", "/etc/wgetrc", "ca_certificate = ", ""},
};

static void copy_file(const char *path, FILE *out)
{
    FILE *in = fopen(path, "re");
    if (in) {
        for (int byte = 0; (byte = getc(in)) != EOF;) {
            putc(byte, out);
        }
        fclose(in);
    }
}

/* The copy is private, since the settings may hold a password. */
static bool extend_settings(struct variables *variables, const struct scratch *scratch,
                            const struct settings_file *settings, const char *bundle_path,
                            struct error *error)
{
    const char *inherited = variables_get(variables, settings->variable);
    char path[PATH_MAX];
    FILE *file = scratch_open(scratch, settings->variable, 0600, path);
    if (file) {
        copy_file(inherited ? inherited : settings->usual, file);
        fprintf(file, "\n%s%s%s\n", settings->before_path, bundle_path, settings->after_path);
    }
    variables_set(variables, settings->variable, "%s", path);
    return scratch_close(file, path, error);
}

/* These are not pooled: they may hold CAs that the system's store has dropped on purpose. */
static bool tell_python(struct variables *variables, const struct scratch *scratch,
                        const char *bundle_path, struct error *error)
{
    struct bundle bundle;
    bool written = true;
    bundle_init(&bundle);
    if (inherit_certifi(&bundle, variables)) {
        char path[PATH_MAX];
        bundle_add_path(&bundle, bundle_path);
        written = write_bundle(&bundle, scratch, "python.pem", path, error);
        variables_set(variables, "REQUESTS_CA_BUNDLE", "%s", path);
        variables_set(variables, "PIP_CERT", "%s", path);
    }
    variables->failed |= bundle.failed;
    bundle_fini(&bundle);
    return written;
}

static bool replace_trust(struct variables *variables, const struct scratch *scratch,
                          struct bundle *bundle, const char *path, struct error *error)
{
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++) {
        variables_set(variables, bundle_variables[i], "%s", path);
    }
    bool written = true;
    for (size_t i = 0; written && i < COUNT_OF(settings_files); i++) {
        written = extend_settings(variables, scratch, &settings_files[i], path, error);
    }
    return written && tell_python(variables, scratch, path, error) &&
           java_trust(variables, scratch, bundle, error);
}

static bool tell_the_rest(struct variables *variables, const struct scratch *scratch,
                          struct bundle *bundle, char **argv, struct error *error)
{
    char path[PATH_MAX];
    bool has_system = inherit_system(bundle);
    bool has_npm = inherit_npm(bundle, variables);
    bool has_named = inherit_variables(bundle, variables);
    has_named |= inherit_settings(bundle, variables, argv);
    if (!write_bundle(bundle, scratch, "bundle.pem", path, error)) {
        return false;
    }
    bundle->failed |= setenv("SSL_CERT_FILE", path, true) != 0;
    /* Without these, npm goes by Node's CAs, which have retryd's among them. */
    if (has_system || has_npm) {
        variables_set(variables, "npm_config_cafile", "%s", path);
        variables_set(variables, "NPM_CONFIG_CAFILE", "%s", path);
    }
    return !(has_system || has_named) || replace_trust(variables, scratch, bundle, path, error);
}

/* The bundle grows from one step to the next. */
bool trust_prepare(struct variables *variables, const struct scratch *scratch, const X509 *ca,
                   char **argv, struct error *error)
{
    struct bundle bundle;
    bundle_init(&bundle);
    bundle_add(&bundle, ca);
    bool prepared = tell_node(variables, scratch, &bundle, error) &&
                    tell_the_rest(variables, scratch, &bundle, argv, error) &&
                    (!bundle.failed || error_set(error, "out of memory"));
    bundle_fini(&bundle);
    return prepared;
}

void trust_report(const struct variables *variables)
{
    if (!variables_get(variables, "SSL_CERT_FILE")) {
        LOG(LEVEL_WARN, "no trust store", LOG_TEXT("package", "ca-certificates"));
    }
}
