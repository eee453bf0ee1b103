/* Works out what an unknown key was meant to be: a slip of spelling, of case or of place. */
#include "config/unknown.h"

#include "config/document.h"
#include "config/options.h"
#include "config/suggest.h"

enum {
    SLIP_DISTANCE = 2
};

/* A stray ca_file is most often an upstream's, so `tls` waits for the last search. */
static bool is_likely_home(const struct option_spec *option)
{
    return option->shape == SHAPE_SECTION && option->children != tls_options;
}

/* Adds to `paths` each place at or below `options`, named by `prefix`, that takes `key`. */
static void find_homes(const struct option_spec *options, const char *prefix, const char *key,
                       bool enter_lists, struct error *paths)
{
    for (const struct option_spec *option = options; option->name; option++) {
        struct error path;
        error_set(&path, "%s%s", prefix, option->name);
        if (strcmp(option->name, key) == 0) {
            error_set(paths, "%s%s%s", paths->text, paths->text[0] ? " or " : "", path.text);
        } else if (option->children && (enter_lists || is_likely_home(option))) {
            error_set(&path, "%s%s.", path.text, option_path_suffix(option));
            find_homes(option->children, path.text, key, enter_lists, paths);
        }
    }
}

/* The nearest homes: under this section, else in a fixed section, else anywhere. */
static bool advise_move(const struct option_spec *options, const char *key, struct error *advice)
{
    struct error paths = {""};
    find_homes(options, "", key, false, &paths);
    if (paths.text[0] == '\0') {
        find_homes(config_options, "", key, false, &paths);
    }
    if (paths.text[0] == '\0') {
        find_homes(config_options, "", key, true, &paths);
    }
    error_set(advice, "it belongs at %s", paths.text);
    return paths.text[0] != '\0';
}

static void advise(const struct option_spec *options, const char *key, struct error *advice)
{
    struct suggestion suggestion = {.typed = key};
    struct error names = {""};
    for (const struct option_spec *option = options; option->name; option++) {
        suggestion_offer(&suggestion, option->name);
        error_set(&names, "%s%s%s", names.text, option == options ? "" : ", ", option->name);
    }
    if (options == route_options && option_find(upstream_options, key)) {
        error_set(advice, "a route cannot set it; move it up to the upstream");
        return;
    }
    if (suggestion.distance == 0) {
        error_set(advice, "keys are lower case");
    } else if (strchr(key, '.')) {
        error_set(advice, "nest keys in place of joining them with dots");
    } else if (advise_move(options, key, advice)) {
        /* The key is spelled right for somewhere else, so only a near miss is worth a guess. */
        if (!suggestion_is_likely(&suggestion) || suggestion.distance > SLIP_DISTANCE) {
            error_set(advice, "%s; the keys here are %s", advice->text, names.text);
            return;
        }
    } else if (suggestion_is_likely(&suggestion)) {
        error_set(advice, "did you mean \"%s\"?", suggestion.nearest);
        return;
    } else {
        error_set(advice, "the keys here are %s", names.text);
    }
    suggestion_append(&suggestion, advice);
}

void unknown_key_explain(const struct option_spec *options, const char *key, struct error *cause)
{
    /* In {password:hunter2}, the whole of it is the key. */
    char name[QUOTE_SIZE * 2];
    char quoted[QUOTE_SIZE];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(key, ":="), key);
    if (option_find(options, name)) {
        error_set(cause, "put a colon and a space after %s", name);
        return;
    }
    advise(options, name, cause);
    error_set(cause, "unknown key %s; %s", document_quote(name, quoted), cause->text);
}
