/*
 * A trust variable wins over a tool's settings, so the CAs that those name must be in the bundle.
 * The files are searched for a key and not parsed: conditions and scopes are passed over, which
 * can only find more CAs than the tool would use.
 */
#include "exec/inherited.h"

#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    MAX_INCLUDES = 64 /* in one search, so that a loop of them ends */
};

struct place {
    const char *variable; /* lists directories, or names the file; NULL where `file` is enough */
    const char *file;     /* one that is relative is a project's, here or in a directory above */
};

#define PLACES(...) ((const struct place[]){__VA_ARGS__, {NULL, NULL}})

struct tool {
    const char *file_key;    /* names a file of CAs */
    const char *text_key;    /* holds a CA */
    const char *include_key; /* names more settings, in a section that starts [include */
    const struct place *places;
};

/* npm and pip have a file beside the directory of their program, which PATH leads to. */
static const struct tool npm = {
    .file_key = "cafile",
    .text_key = "ca",
    .places =
        PLACES({NULL, "/etc/npmrc"}, {"PATH", "/../etc/npmrc"}, {"HOME", "/.npmrc"},
               {"NPM_CONFIG_PREFIX", "/etc/npmrc"}, {"npm_config_prefix", "/etc/npmrc"},
               {"NPM_CONFIG_GLOBALCONFIG", ""}, {"npm_config_globalconfig", ""},
               {"NPM_CONFIG_USERCONFIG", ""}, {"npm_config_userconfig", ""}, {NULL, ".npmrc"}),
};

static const struct tool others[] = {
    {.file_key = "sslCAInfo",
     .include_key = "path",
     .places =
         PLACES({NULL, "/etc/gitconfig"}, {"HOME", "/.gitconfig"}, {"HOME", "/.config/git/config"},
                {"XDG_CONFIG_HOME", "/git/config"}, {"GIT_CONFIG_SYSTEM", ""},
                {"GIT_CONFIG_GLOBAL", ""}, {"GIT_DIR", "/config"}, {NULL, ".git/config"})},
    {.file_key = "cert",
     .places =
         PLACES({NULL, "/etc/pip.conf"}, {NULL, "/etc/xdg/pip/pip.conf"},
                {"XDG_CONFIG_DIRS", "/pip/pip.conf"}, {"XDG_CONFIG_HOME", "/pip/pip.conf"},
                {"HOME", "/.pip/pip.conf"}, {"HOME", "/.config/pip/pip.conf"},
                {"PATH", "/../pip.conf"}, {"VIRTUAL_ENV", "/pip.conf"}, {"PIP_CONFIG_FILE", ""})},
    {.file_key = "cainfo",
     .places = PLACES({"HOME", "/.cargo/config.toml"}, {"CARGO_HOME", "/config.toml"},
                      {NULL, ".cargo/config.toml"})},
    {.file_key = "ca_bundle", .places = PLACES({"HOME", "/.aws/config"}, {"AWS_CONFIG_FILE", ""})},
    {.file_key = "Acquire::https::CaInfo", .places = PLACES({"APT_CONFIG", ""})},
};

struct search {
    struct bundle *bundle;
    const struct variables *variables;
    int includes;
    bool found;
};

/* ---- Values ---- */

/* In each of these formats the key is followed by spaces, punctuation or quotes, then the value. */
static struct str value_in(const char *line, const char *key)
{
    line += strspn(line, " \t");
    if (!key || strncasecmp(line, key, strlen(key)) != 0) {
        return STR("");
    }
    line += strlen(key);
    size_t gap = strspn(line, " \t[]=:\"'");
    return str_trim((struct str){line + gap, gap > 0 ? strcspn(line + gap, "\"';#\r\n") : 0});
}

/* A relative value starts from `directory`, which is empty or ends in a slash. */
static void resolve(const struct search *search, struct str directory, struct str value,
                    char path[PATH_MAX])
{
    const char *home = variables_get(search->variables, "HOME");
    if (home && value.ptr[0] == '~') {
        directory = str_from(home);
        value = (struct str){value.ptr + 1, value.len - 1};
    } else if (value.ptr[0] == '/') {
        directory = STR("");
    }
    snprintf(path, PATH_MAX, "%.*s%.*s", (int)directory.len, directory.ptr, (int)value.len,
             value.ptr);
}

static void add_named(struct search *search, struct str value)
{
    char path[PATH_MAX];
    if (value.len > 0) {
        resolve(search, STR(""), value, path);
        search->found |= bundle_add_path(search->bundle, path);
    }
}

/* The PEM is on one line, with a backslash and an n for each of its line ends. */
static void add_inline(struct search *search, struct str value)
{
    char *text = value.len > 0 ? strndup(value.ptr, value.len) : NULL;
    for (char *at = text; at && (at = strstr(at, "\\n"));) {
        at[0] = '\r';
        at[1] = '\n';
    }
    search->found |= text && bundle_add_text(search->bundle, text);
    free(text);
}

/* ---- Files ---- */

/* NOLINTNEXTLINE(misc-no-recursion): MAX_INCLUDES bounds it. */
static void read_file(struct search *search, const struct tool *tool, const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file) {
        return;
    }
    const char *slash = strrchr(path, '/');
    struct str directory = {path, slash ? (size_t)(slash + 1 - path) : 0};
    char *line = NULL;
    bool in_include = false;
    for (size_t size = 0; getline(&line, &size, file) > 0;) {
        add_named(search, value_in(line, tool->file_key));
        add_inline(search, value_in(line, tool->text_key));
        const char *start = line + strspn(line, " \t");
        if (start[0] == '[') {
            in_include = strncasecmp(start, "[include", strlen("[include")) == 0;
        }
        struct str include = value_in(line, tool->include_key);
        if (in_include && include.len > 0 && search->includes++ < MAX_INCLUDES) {
            char included[PATH_MAX];
            resolve(search, directory, include, included);
            read_file(search, tool, included);
        }
    }
    free(line);
    fclose(file);
}

/* Anyone can leave a file in /tmp, so one from above must have the working directory's owner. */
static void read_nearest(struct search *search, const struct tool *tool, const char *name)
{
    char directory[PATH_MAX];
    struct stat here;
    if (!getcwd(directory, sizeof directory) || stat(".", &here) != 0) {
        return;
    }
    const char *start = directory + strlen(directory);
    for (const char *end = start; end; end = memrchr(directory, '/', (size_t)(end - directory))) {
        char path[PATH_MAX];
        struct stat file;
        snprintf(path, sizeof path, "%.*s/%s", (int)(end - directory), directory, name);
        if (lstat(path, &file) == 0 && (end == start || file.st_uid == here.st_uid)) {
            read_file(search, tool, path);
            return;
        }
    }
}

static void read_listed(struct search *search, const struct tool *tool, const struct place *place)
{
    const char *value = variables_get(search->variables, place->variable);
    for (struct str rest = str_from(value ? value : ""); rest.len > 0;) {
        struct str start = str_cut(&rest, ':');
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*s%s", (int)start.len, start.ptr, place->file);
        read_file(search, tool, path);
    }
}

static void read_places(struct search *search, const struct tool *tool)
{
    for (const struct place *place = tool->places; place->file; place++) {
        if (place->variable) {
            read_listed(search, tool, place);
        } else if (place->file[0] == '/') {
            read_file(search, tool, place->file);
        } else {
            read_nearest(search, tool, place->file);
        }
    }
}

/* ---- git's settings that are in no file ---- */

#define GIT_KEY ".sslCAInfo"

static void read_git_assignments(struct search *search, const char *text)
{
    for (; text && (text = strcasestr(text, GIT_KEY)); text++) {
        add_named(search, value_in(text, GIT_KEY));
    }
}

static const char *numbered(const struct search *search, const char *part, int number)
{
    char name[sizeof "GIT_CONFIG_VALUE_" + STR_COUNT_SIZE];
    snprintf(name, sizeof name, "GIT_CONFIG_%s_%d", part, number);
    return variables_get(search->variables, name);
}

static void read_git_overrides(struct search *search, char **argv)
{
    const char *key = NULL;
    for (int i = 0; (key = numbered(search, "KEY", i)); i++) {
        const char *value = numbered(search, "VALUE", i);
        if (value && strcasestr(key, GIT_KEY)) {
            add_named(search, str_from(value));
        }
    }
    read_git_assignments(search, variables_get(search->variables, "GIT_CONFIG_PARAMETERS"));
    for (; argv[0] && argv[1]; argv++) {
        if (strcmp(argv[0], "-c") == 0 || strcmp(argv[0], "--config") == 0) {
            read_git_assignments(search, argv[1]);
        }
    }
}

/* ---- The sources ---- */

/* Each holds the same CAs, and any may be missing from an image that was put together by hand. */
bool inherit_system(struct bundle *bundle)
{
    return bundle_add_path(bundle, X509_get_default_cert_file()) ||
           bundle_add_path(bundle, "/etc/ssl/certs/ca-certificates.crt") ||
           bundle_add_path(bundle, X509_get_default_cert_dir());
}

bool inherit_npm(struct bundle *bundle, const struct variables *variables)
{
    struct search search = {.bundle = bundle, .variables = variables};
    search.found |= bundle_add_path(bundle, variables_get(variables, "npm_config_cafile"));
    search.found |= bundle_add_path(bundle, variables_get(variables, "NPM_CONFIG_CAFILE"));
    read_places(&search, &npm);
    return search.found;
}

bool inherit_settings(struct bundle *bundle, const struct variables *variables, char **argv)
{
    struct search search = {.bundle = bundle, .variables = variables};
    const char *directories = variables_get(variables, "SSL_CERT_DIR");
    for (struct str rest = str_from(directories ? directories : ""); rest.len > 0;) {
        add_named(&search, str_cut(&rest, ':'));
    }
    for (size_t i = 0; i < COUNT_OF(others); i++) {
        read_places(&search, &others[i]);
    }
    read_git_overrides(&search, argv);
    return search.found;
}

static bool add_certifi(struct bundle *bundle, const char *directories, const char *packages)
{
    bool found = false;
    for (struct str rest = str_from(directories ? directories : ""); rest.len > 0;) {
        struct str start = str_cut(&rest, ':');
        char pattern[PATH_MAX];
        glob_t files;
        snprintf(pattern, sizeof pattern, "%.*s%s/{,pip/_vendor/}certifi/cacert.pem",
                 (int)start.len, start.ptr, packages);
        if (glob(pattern, GLOB_BRACE, NULL, &files) == 0) {
            for (size_t i = 0; i < files.gl_pathc; i++) {
                found |= bundle_add_path(bundle, files.gl_pathv[i]);
            }
        }
        globfree(&files);
    }
    return found;
}

bool inherit_certifi(struct bundle *bundle, const struct variables *variables)
{
    bool found = add_certifi(bundle, variables_get(variables, "PYTHONPATH"), "");
    found |=
        add_certifi(bundle, variables_get(variables, "PATH"), "/../lib/python3*/site-packages");
    return found;
}
