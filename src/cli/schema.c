/*
 * retryd schema: the option table as a JSON Schema, for editors. It accepts every valid file, and
 * leaves the checks that span keys to `retryd check`.
 */
#include "cli/commands.h"

#include "admin/json.h"
#include "config/options.h"

#include <ctype.h>
#include <jansson.h>

/* Patterns have no flags, so each letter becomes a class. Anything with a ${ passes unseen. */
static json_t *string_form(const char *pattern)
{
    struct error spelled = {""};
    for (const char *c = pattern; *c != '\0'; c++) {
        if (islower((unsigned char)*c)) {
            error_set(&spelled, "%s[%c%c]", spelled.text, *c, toupper((unsigned char)*c));
        } else {
            error_set(&spelled, "%s%c", spelled.text, *c);
        }
    }
    return json_pack("{ss ss++}", "type", "string", "pattern", "^\\s*(", spelled.text,
                     ")\\s*$|\\$\\{");
}

/* The enum is what editors complete from. */
static json_t *choice_forms(const char *const *choices)
{
    json_t *names = json_array();
    struct error pattern = {""};
    for (size_t i = 0; choices[i]; i++) {
        names = append_json(names, json_string(choices[i]));
        error_set(&pattern, "%s%s%s", pattern.text, i > 0 ? "|" : "", choices[i]);
    }
    return json_pack("[{so} o]", "enum", names, string_form(pattern.text));
}

/* The form that a value takes when YAML reads it as something other than a string. */
static json_t *bare_form(const struct option_spec *option)
{
    const struct value_type *type = option->type;
    if (type->json_type && type->format_bound) {
        return json_pack("{ss sf sf}", "type", type->json_type, "minimum", option->min, "maximum",
                         option->max);
    }
    if (type->json_type) {
        return json_pack("{ss}", "type", type->json_type);
    }
    return type == &type_duration ? json_pack("{si}", "const", 0)
                                  : json_pack("{s[ib]}", "enum", 0, false);
}

static json_t *value_schema(const struct option_spec *option)
{
    const struct value_type *type = option->type;
    if (option->choices) {
        json_t *forms = choice_forms(option->choices);
        if (type->pattern) {
            forms = append_json(append_json(forms, string_form(type->pattern)), bare_form(option));
        }
        return json_pack("{so}", "anyOf", forms);
    }
    if (!type->pattern) {
        return json_pack("{s[sss]}", "type", "string", "number", "boolean");
    }
    if (!type->json_type && !type->format_bound) {
        return string_form(type->pattern);
    }
    return json_pack("{s[oo]}", "anyOf", bare_form(option), string_form(type->pattern));
}

static json_t *one_or_list(json_t *item)
{
    return json_pack("{s[{ss sO} o]}", "anyOf", "type", "array", "items", item, item);
}

static json_t *initial_value(const struct option_spec *option)
{
    if (option->shape != SHAPE_LIST) {
        json_t *bare = json_loads(option->initial, JSON_DECODE_ANY, NULL);
        return bare ? bare : json_string(option->initial);
    }
    json_t *items = json_array();
    for (struct str rest = str_from(option->initial); rest.len > 0;) {
        struct str item = str_trim(str_cut(&rest, ','));
        items = append_json(items, json_stringn(item.ptr, item.len));
    }
    return items;
}

/* An empty section may be written as nothing, {} or []. */
static json_t *mapping(void)
{
    return json_pack("{s[sss] si}", "type", "object", "null", "array", "maxItems", 0);
}

static json_t *section_schema(const struct option_spec *options, json_t *definitions);

/* A section such as `retry` occurs at several levels, and is described once. */
static json_t *section_reference(const struct option_spec *option, json_t *definitions)
{
    /* A listener's `tls` has other keys. */
    const char *name =
        option == option_find(listener_options, "tls") ? "listener_tls" : option->name;
    if (!json_object_get(definitions, name) &&
        json_object_set_new(definitions, name, section_schema(option->children, definitions)) !=
            0) {
        return NULL;
    }
    return json_pack("{ss+}", "$ref", "#/definitions/", name);
}

static json_t *shape_schema(const struct option_spec *option, json_t *definitions)
{
    switch (option->shape) {
    case SHAPE_SECTION:
        return json_pack("{s[o]}", "allOf", section_reference(option, definitions));
    case SHAPE_SECTION_LIST:
        return one_or_list(section_reference(option, definitions));
    case SHAPE_SECTION_MAP:
        return set_json(mapping(), "additionalProperties", section_reference(option, definitions));
    case SHAPE_FIELDS:
        return set_json(mapping(), "additionalProperties",
                        json_pack("{s[ssss]}", "type", "string", "number", "boolean", "null"));
    case SHAPE_LIST:
        return option_may_be_blank(option)
                   ? json_pack("{s[o{ss}]}", "anyOf", one_or_list(value_schema(option)), "type",
                               "null")
                   : one_or_list(value_schema(option));
    default:
        return value_schema(option);
    }
}

static json_t *section_schema(const struct option_spec *options, json_t *definitions)
{
    json_t *properties = json_object();
    for (const struct option_spec *option = options; option->name; option++) {
        json_t *schema =
            set_json(shape_schema(option, definitions), "description", json_string(option->help));
        if (option->initial) {
            schema = set_json(schema, "default", initial_value(option));
        }
        properties = set_json(properties, option->name, schema);
    }
    return set_json(set_json(mapping(), "properties", properties), "additionalProperties",
                    json_false());
}

int command_schema(void)
{
    json_t *definitions = json_object();
    json_t *schema = section_schema(config_options, definitions);
    schema = set_json(schema, "patternProperties", json_pack("{sb}", "^x-", true));
    schema = set_json(schema, "definitions", definitions);
    schema = set_json(schema, "title", json_string("retryd configuration"));
    schema = set_json(schema, "$schema", json_string("http://json-schema.org/draft-07/schema#"));
    bool written = json_dumpf(schema, stdout, JSON_INDENT(2) | JSON_REAL_PRECISION(15)) == 0 &&
                   putchar('\n') != EOF;
    json_decref(schema);
    if (!written) {
        perror("retryd: cannot write the schema");
    }
    return written ? EXIT_OK : EXIT_RUNTIME;
}
