/* config-manual, a build tool: prints the option table for retryd.yaml(5) or as Markdown. */
#include "base/units.h"
#include "config/options.h"

struct style {
    const char *heading; /* goes before a section's path */
    const char *gap;     /* between the heading and its text */
    const char *table_head;
    void (*print_option)(const struct option_spec *option, const char *values);
};

static void print_roff(const char *text)
{
    for (; *text != '\0'; text++) {
        fputs(*text == '-' ? "\\" : "", stdout);
        putchar(*text);
    }
}

static bool has_default(const struct option_spec *option)
{
    return option->initial && option->initial[0] != '\0';
}

static const char *restart_note(const struct option_spec *option)
{
    return option->needs_restart ? " A change needs a restart." : "";
}

static void print_man_option(const struct option_spec *option, const char *values)
{
    bool is_list = option->shape == SHAPE_LIST;
    printf(".TP\n\\fB%s\\fR", option->name);
    if (has_default(option)) {
        fputs(is_list ? ": [" : ": ", stdout);
        print_roff(option->initial);
        fputs(is_list ? "]" : "", stdout);
    }
    putchar('\n');
    print_roff(option->help);
    printf("%s\n(", restart_note(option));
    print_roff(values);
    puts(")");
}

static void print_markdown_option(const struct option_spec *option, const char *values)
{
    printf("| `%s` | ", option->name);
    if (has_default(option)) {
        printf(option->shape == SHAPE_LIST ? "`[%s]` " : "`%s` ", option->initial);
    }
    printf("| %s | %s%s |\n", values, option->help, restart_note(option));
}

static void describe_values(const struct option_spec *option, struct error *values)
{
    const struct value_type *type = option->type;
    char min[UNITS_TEXT_SIZE];
    char max[UNITS_TEXT_SIZE];
    error_set(values, "%s%s", option->shape == SHAPE_LIST ? "list of " : "",
              option->choices ? option->choices[0] : type->noun);
    for (size_t i = 1; option->choices && option->choices[i]; i++) {
        error_set(values, "%s, %s", values->text, option->choices[i]);
    }
    if (type->format_bound) {
        error_set(values, "%s, %s to %s", values->text, type->format_bound(option->min, min),
                  type->format_bound(option->max, max));
    }
}

static void print_values(const struct style *style, const struct option_spec *options)
{
    for (const struct option_spec *option = options; option->name; option++) {
        if (option->type && !option_repeats_policy(options, option)) {
            struct error values;
            describe_values(option, &values);
            style->print_option(option, values.text);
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
        printf("%s%s\n%s%s\n%s", style->heading, path.text, style->gap, option->help,
               style->table_head);
        print_values(style, option->children);
        print_sections(style, option->children, path.text);
    }
}

int main(int argc, char **argv)
{
    static const struct style man = {".SS ", "", "", print_man_option};
    static const struct style markdown = {
        "\n### ", "\n", "\n| Key | Default | Takes | Meaning |\n|---|---|---|---|\n",
        print_markdown_option};
    if (argc != 2 || !value_is_one_of(argv[1], "man|markdown")) {
        fputs("usage: config-manual man|markdown\n", stderr);
        return EXIT_USAGE;
    }
    print_sections(value_is_one_of(argv[1], "man") ? &man : &markdown, config_options, "");
    return fflush(stdout) == 0 ? EXIT_OK : EXIT_RUNTIME;
}
