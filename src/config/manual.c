/* config-manual, a build tool: prints the option table for retryd.yaml(5) or as Markdown. */
#include "base/units.h"
#include "config/options.h"

struct style {
    const char *heading; /* goes before a section's path */
    const char *gap;     /* between the heading and its text */
    const char *table_head;
    bool shows_bounds;
    void (*print_option)(const struct option_spec *option, const char *initial, const char *values);
};

static void print_roff(const char *text)
{
    for (; *text != '\0'; text++) {
        fputs(*text == '-' ? "\\" : "", stdout);
        putchar(*text);
    }
}

/* The default as YAML, or "" for none. A list's item that holds a colon needs quotes there. */
static void describe_default(const struct option_spec *option, struct error *text)
{
    struct str rest = str_from(option->initial ? option->initial : "");
    if (option->shape != SHAPE_LIST || rest.len == 0) {
        error_set(text, "%s", rest.ptr);
        return;
    }
    error_set(text, "[");
    while (rest.len > 0) {
        struct str item = str_trim(str_cut(&rest, ','));
        const char *quote = memchr(item.ptr, ':', item.len) ? "\"" : "";
        error_set(text, "%s%s%.*s%s%s", text->text, quote, (int)item.len, item.ptr, quote,
                  rest.len > 0 ? ", " : "]");
    }
}

static const char *restart_note(const struct option_spec *option)
{
    return option->needs_restart ? " A change needs a restart." : "";
}

static void print_man_option(const struct option_spec *option, const char *initial,
                             const char *values)
{
    printf(".TP\n\\fB%s\\fR%s", option->name, initial[0] ? ": " : "");
    print_roff(initial);
    putchar('\n');
    print_roff(option->help);
    printf("%s\n(", restart_note(option));
    print_roff(values);
    puts(")");
}

/* A default such as 30s shows what a key takes, unless there are other forms or words to list. */
static bool default_shows_values(const struct option_spec *option, const char *initial)
{
    return initial[0] && !option->choices &&
           (option->type == &type_boolean || !strstr(option->type->noun, " or "));
}

static void print_markdown_option(const struct option_spec *option, const char *initial,
                                  const char *values)
{
    printf("| `%s` | ", option->name);
    if (initial[0]) {
        printf("`%s` ", initial);
    }
    printf("| %s%s", option->help, restart_note(option));
    if (!default_shows_values(option, initial)) {
        printf(" (%s)", values);
    }
    puts(" |");
}

static void describe_values(const struct style *style, const struct option_spec *option,
                            struct error *values)
{
    const struct value_type *type = option->type;
    char min[UNITS_TEXT_SIZE];
    char max[UNITS_TEXT_SIZE];
    error_set(values, "%s%s", option->shape == SHAPE_LIST ? "list of " : "",
              option->choices ? option->choices[0] : type->noun);
    for (size_t i = 1; option->choices && option->choices[i]; i++) {
        error_set(values, "%s, %s", values->text, option->choices[i]);
    }
    if (style->shows_bounds && type->format_bound) {
        error_set(values, "%s, %s to %s", values->text, type->format_bound(option->min, min),
                  type->format_bound(option->max, max));
    }
}

static void print_values(const struct style *style, const struct option_spec *options)
{
    for (const struct option_spec *option = options; option->name; option++) {
        if (option->type && !option_repeats_policy(options, option)) {
            struct error initial;
            struct error values;
            describe_default(option, &initial);
            describe_values(style, option, &values);
            style->print_option(option, initial.text, values.text);
        }
    }
}

static void print_sections(const struct style *style, const struct option_spec *options,
                           const char *prefix)
{
    for (const struct option_spec *option = options; option->name; option++) {
        if (!option->children || option_repeats_policy(options, option)) {
            continue;
        }
        struct error path;
        error_set(&path, "%s%s%s%s", prefix, prefix[0] ? "." : "", option->name,
                  option_path_suffix(option));
        printf("%s%s\n%s%s%s\n", style->heading, path.text, style->gap, option->help,
               restart_note(option));
        /* The keys of `tls` are listed once, under an upstream. */
        if (option->children == tls_options && options != upstream_options) {
            continue;
        }
        fputs(style->table_head, stdout);
        print_values(style, option->children);
        print_sections(style, option->children, path.text);
    }
}

int main(int argc, char **argv)
{
    static const struct style man = {".SS ", "", "", true, print_man_option};
    static const struct style markdown = {"\n### ", "\n",
                                          "\n| Key | Default | Meaning |\n|---|---|---|\n", false,
                                          print_markdown_option};
    if (argc != 2 || !value_is_one_of(argv[1], "man|markdown")) {
        fputs("usage: config-manual man|markdown\n", stderr);
        return EXIT_USAGE;
    }
    print_sections(value_is_one_of(argv[1], "man") ? &man : &markdown, config_options, "");
    return fflush(stdout) == 0 ? EXIT_OK : EXIT_RUNTIME;
}
