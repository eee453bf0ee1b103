/*
 * Each tool has its own way to be told of a CA, and most of those replace the tool's trust instead
 * of adding to it. So the system's CAs, those that the tools' settings name, and retryd's own go
 * into one bundle, and every tool is pointed at that.
 */
#include "exec/trust.h"

#include "exec/bundle.h"
#include "exec/java.h"

#include <stdlib.h>
#include <strings.h>

/* These replace a tool's trust. */
static const char *const bundle_variables[] = {
    "SSL_CERT_FILE",     "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",          "AWS_CA_BUNDLE",
    "npm_config_cafile", "NPM_CONFIG_CAFILE",
    "CARGO_HTTP_CAINFO", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
};

/* A variable wins over these settings, so the CAs that they name must be in the bundle too. */
static const struct setting {
    const char *variable; /* names the file, or its directory; NULL where `file` is enough */
    const char *file;
    const char *key;
} overridden_settings[] = {
    {NULL, "/etc/gitconfig", "sslCAInfo"},
    {"HOME", "/.gitconfig", "sslCAInfo"},
    {"HOME", "/.config/git/config", "sslCAInfo"},
    {"GIT_CONFIG_GLOBAL", "", "sslCAInfo"},
    {NULL, ".git/config", "sslCAInfo"},
    {"HOME", "/.npmrc", "cafile"},
    {"NPM_CONFIG_USERCONFIG", "", "cafile"},
    {NULL, ".npmrc", "cafile"},
    {NULL, "/etc/pip.conf", "cert"},
    {"HOME", "/.pip/pip.conf", "cert"},
    {"HOME", "/.config/pip/pip.conf", "cert"},
    {"VIRTUAL_ENV", "/pip.conf", "cert"},
    {"PIP_CONFIG_FILE", "", "cert"},
    {"HOME", "/.cargo/config.toml", "cainfo"},
    {"CARGO_HOME", "/config.toml", "cainfo"},
    {"HOME", "/.aws/config", "ca_bundle"},
    {"AWS_CONFIG_FILE", "", "ca_bundle"},
    {"APT_CONFIG", "", "Acquire::https::CaInfo"},
};

/* In each of these formats the line is the key, then spaces, '=' or quotes, then the path. */
static char *value_in(char *line, const char *key)
{
    line += strspn(line, " \t");
    size_t length = strlen(key);
    size_t gap = strncasecmp(line, key, length) == 0 ? strspn(line + length, " \t=\"'") : 0;
    if (gap == 0) {
        return NULL;
    }
    char *value = line + length + gap;
    value[str_trim((struct str){value, strcspn(value, "\"';#\r\n")}).len] = '\0';
    return value;
}

static void add_setting(struct bundle *bundle, const struct variables *variables,
                        const struct setting *setting)
{
    const char *home = variables_get(variables, "HOME");
    const char *start = setting->variable ? variables_get(variables, setting->variable) : "";
    char path[PATH_MAX];
    char line[PATH_MAX];
    if (!start) {
        return;
    }
    snprintf(path, sizeof path, "%s%s", start, setting->file);
    FILE *file = fopen(path, "re");
    if (!file) {
        return;
    }
    while (fgets(line, sizeof line, file)) {
        const char *value = value_in(line, setting->key);
        if (value) {
            bool at_home = home && value[0] == '~';
            snprintf(path, sizeof path, "%s%s", at_home ? home : "", value + at_home);
            bundle_add_path(bundle, path);
        }
    }
    fclose(file);
}

static bool is_first_to_name(const struct variables *variables, size_t index, const char *path)
{
    for (size_t i = 0; i < index; i++) {
        const char *earlier = variables_get(variables, bundle_variables[i]);
        if (earlier && strcmp(earlier, path) == 0) {
            return false;
        }
    }
    return true;
}

static void add_inherited(struct bundle *bundle, const struct variables *variables)
{
    bundle_add_path(bundle, X509_get_default_cert_file());
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++) {
        const char *path = variables_get(variables, bundle_variables[i]);
        if (path && is_first_to_name(variables, i, path)) {
            bundle_add_path(bundle, path);
        }
    }
    for (size_t i = 0; i < COUNT_OF(overridden_settings); i++) {
        add_setting(bundle, variables, &overridden_settings[i]);
    }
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

static bool tell_the_rest(struct variables *variables, const struct scratch *scratch,
                          struct bundle *bundle, struct error *error)
{
    char path[PATH_MAX];
    add_inherited(bundle, variables);
    bool written = write_bundle(bundle, scratch, "bundle.pem", path, error);
    for (size_t i = 0; i < COUNT_OF(bundle_variables); i++) {
        variables_set(variables, bundle_variables[i], "%s", path);
    }
    for (size_t i = 0; written && i < COUNT_OF(settings_files); i++) {
        written = extend_settings(variables, scratch, &settings_files[i], path, error);
    }
    return written;
}

/* The bundle grows from one step to the next. */
bool trust_prepare(struct variables *variables, const struct scratch *scratch, const X509 *ca,
                   struct error *error)
{
    struct bundle bundle;
    bundle_init(&bundle);
    bundle_add(&bundle, ca);
    bool prepared = tell_node(variables, scratch, &bundle, error) &&
                    tell_the_rest(variables, scratch, &bundle, error) &&
                    java_trust(variables, scratch, &bundle, error) &&
                    (!bundle.failed || error_set(error, "out of memory"));
    bundle_fini(&bundle);
    return prepared;
}
