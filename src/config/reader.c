/* Walks a document and the option table together. */
#include "config/reader.h"

#include "config/environment.h"
#include "config/unknown.h"

#include <stdarg.h>

enum {
    MAX_DEFAULT_ITEMS = 16
};

struct place place_child(const struct place *parent, const char *key)
{
    return (struct place){.parent = parent, .key = key, .node = node_get(parent->node, key)};
}

bool reader_fail(const struct reader *reader, const struct place *place, const char *format, ...)
{
    char cause[sizeof reader->error->text];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);

    struct error path = {""};
    const struct node *node = NULL;
    for (; place; place = place->parent) {
        node = node ? node : place->node;
        char quoted[QUOTE_SIZE];
        if (place->key && strstr(place->key, "://")) {
            /* A URL in the place of an upstream's name. */
            error_set(&path, ".%s%s", document_quote(place->key, quoted), path.text);
        } else if (place->key) {
            error_set(&path, ".%s%s", place->key, path.text);
        } else if (place->parent) {
            error_set(&path, "[%zu]%s", place->index, path.text);
        }
    }
    bool has_path = path.text[0] != '\0';
    error_set(reader->error, "%s%s%s", path.text + has_path, has_path ? ": " : "", cause);
    return document_blame(reader->document, node, reader->error);
}

void *reader_allocate(const struct reader *reader, const struct place *place, size_t count,
                      size_t size)
{
    if (reader->arena->size + count * size > DOCUMENT_MAX_MEMORY) {
        reader_fail(reader, place, "the configuration is too large: the limit is %dMiB of memory",
                    DOCUMENT_MAX_MEMORY >> 20);
        return NULL;
    }
    void *memory = arena_alloc(reader->arena, count, size);
    if (!memory) {
        reader_fail(reader, place, "out of memory");
    }
    return memory;
}

const struct member *reader_items(const struct node *node, struct member *single, size_t *count)
{
    if (node && (node->kind == NODE_SCALAR || node->kind == NODE_MAP)) {
        *single = (struct member){.value = node};
        *count = 1;
        return single;
    }
    *count = node_count(node);
    return node ? node->members : NULL;
}

/* Shows the value as it was written, so nothing that came from the environment. */
static bool reject_value(const struct reader *reader, const struct place *place,
                         const struct option_spec *option)
{
    const char *text = place->node->text;
    char quoted[QUOTE_SIZE];
    bool meant_list = option->shape == SHAPE_LIST && strpbrk(text, ", ");
    const char *cause = reader->error->text;
    const char *hint = meant_list ? "; write a list as [a, b]" : "";
    if (!option->type->is_secret) {
        return reader_fail(reader, place, "bad value %s: %s%s", document_quote(text, quoted), cause,
                           hint);
    }
    /* A scheme is no secret, and is the likeliest mistake. */
    int scheme = (int)strspn(text, "abcdefghijklmnopqrstuvwxyz+");
    return str_starts_with(str_from(text + scheme), STR("://"))
               ? reader_fail(reader, place, "bad value \"%.*s://...\": %s%s", scheme, text, cause,
                             hint)
               : reader_fail(reader, place, "%s%s", cause, hint);
}

static bool read_value(const struct reader *reader, const struct place *place,
                       const struct option_spec *option, void *value)
{
    const struct node *node = place->node;
    if (node->kind == NODE_NULL) {
        return reader_fail(reader, place, "the value is missing; give one%s or remove the key",
                           option->shape == SHAPE_LIST ? ", write [] for none," : "");
    }
    if (node->kind != NODE_SCALAR) {
        return reader_fail(reader, place, "expected a single value, not a %s",
                           node->kind == NODE_LIST ? "list" : "mapping");
    }
    struct value_input input = {option, node->text, reader->document->path, reader->arena,
                                reader->error};
    input.text = node->line > 0 ? environment_expand(node->text, reader->arena, reader->error)
                                : value_copy(&input, str_from(node->text));
    if (!input.text) {
        return reader_fail(reader, place, "%s", reader->error->text);
    }
    if (input.text[0] == '\0' && option->shape != SHAPE_FIELDS) {
        return reader_fail(reader, place, "the value is empty");
    }
    /* Allocating nothing checks that the text has not taken the config past its limit. */
    return (option->type->parse(&input, value) || reject_value(reader, place, option)) &&
           reader_allocate(reader, place, 0, 0);
}

static bool read_list(const struct reader *reader, const struct place *place,
                      const struct option_spec *option, void *value)
{
    const struct value_type *type = option->type;
    struct member single;
    struct any_list list = {value, 0};
    const struct member *item = reader_items(place->node, &single, &list.count);
    if (type->is_set) {
        memset(value, 0, type->size);
    } else {
        list.items = reader_allocate(reader, place, list.count, type->size);
        memcpy(value, &list, sizeof list);
    }
    for (size_t i = 0; item && list.items; item = item->next, i++) {
        struct place at = {.parent = place, .index = i, .node = item->value};
        void *slot = (char *)list.items + (type->is_set ? 0 : i * type->size);
        if (!read_value(reader, item == &single ? place : &at, option, slot)) {
            return false;
        }
    }
    return list.items != NULL;
}

static bool read_field(const struct reader *reader, const struct place *place,
                       const struct option_spec *option, struct field *field)
{
    /* Nothing after the colon is an empty value, as "" is. */
    struct node empty = {NODE_SCALAR, place->node->line, place->node->column, .text = ""};
    struct place at = *place;
    at.node = place->node->kind == NODE_NULL ? &empty : place->node;
    field->name = str_from(place->key);
    field->name.ptr = arena_copy(reader->arena, field->name);
    return (field->name.ptr || reader_fail(reader, place, "out of memory")) &&
           read_value(reader, &at, option, field);
}

static bool read_fields(const struct reader *reader, const struct place *place,
                        const struct option_spec *option, struct field_list *list)
{
    const struct node *node = place->node;
    if (node->kind == NODE_SCALAR || (node->kind == NODE_LIST && node->members)) {
        return reader_fail(reader, place, "expected names and values, as in {X-Name: value}");
    }
    *list = (struct field_list){
        reader_allocate(reader, place, node_count(node) + 1, sizeof *list->items), 0};
    for (const struct member *member = node->members; member && list->items;
         member = member->next) {
        /* In {Authorization:secret}, the whole of it is the key, which must not be shown. */
        if (strpbrk(member->key->text, ": =")) {
            return reader_fail(reader, place, "put a colon and a space after each field's name");
        }
        struct place at = {.parent = place, .key = member->key->text, .node = member->value};
        if (!read_field(reader, &at, option, &list->items[list->count++])) {
            return false;
        }
    }
    return list->items != NULL;
}

static bool read_option(const struct reader *reader, const struct place *place,
                        const struct option_spec *option, void *target)
{
    void *value = (char *)target + option->offset;
    if (option->shape == SHAPE_SECTION) {
        return reader_read(reader, place, option->children, value);
    }
    if (option->shape == SHAPE_FIELDS) {
        return read_fields(reader, place, option, value);
    }
    if (option->children || option->type == &type_preset) {
        return true;
    }
    if (option->shape == SHAPE_LIST &&
        (place->node->kind != NODE_NULL || option_may_be_blank(option))) {
        return read_list(reader, place, option, value);
    }
    return read_value(reader, place, option, value);
}

static bool reject_section(const struct reader *reader, const struct place *place,
                           const struct option_spec *options)
{
    const char *text = place->node->text;
    struct str word = {text, text ? strcspn(text, ":= ") : 0};
    for (const struct option_spec *option = options; option->name; option++) {
        if (str_equal(word, str_from(option->name))) {
            return reader_fail(reader, place, "put a colon and a space after %s", option->name);
        }
    }
    return reader_fail(reader, place, "expected keys, as in \"%s: ...\", not a %s", options->name,
                       text ? "single value" : "list");
}

static bool reject_key(const struct reader *reader, const struct place *section,
                       const struct option_spec *options, const struct node *key)
{
    struct place place = *section;
    place.node = key;
    unknown_key_explain(options, key->text, reader->error);
    return reader_fail(reader, &place, "%s", reader->error->text);
}

bool reader_read(const struct reader *reader, const struct place *place,
                 const struct option_spec *options, void *target)
{
    const struct node *node = place->node;
    if (!node || (node->kind != NODE_SCALAR && !node->members)) {
        return true;
    }
    if (node->kind != NODE_MAP) {
        return reject_section(reader, place, options);
    }
    for (const struct member *member = node->members; member; member = member->next) {
        const char *key = member->key->text;
        const struct option_spec *option = option_find(options, key);
        struct place at = {.parent = place, .key = key, .node = member->value};
        if (option && !read_option(reader, &at, option, target)) {
            return false;
        }
        /* As in Compose files, x- keys at the top are a home for anchors. */
        if (!option && (place->parent || !str_starts_with(str_from(key), STR("x-")))) {
            return reject_key(reader, place, options, member->key);
        }
    }
    return true;
}

bool reader_set(const struct reader *reader, const char *label, const char *text,
                const struct option_spec *option, void *target)
{
    struct node node = {.kind = NODE_SCALAR, .text = text};
    return read_option(reader, &(struct place){.key = label, .node = &node}, option, target);
}

static bool set_default_list(const struct reader *reader, const struct option_spec *option,
                             void *target)
{
    struct node nodes[MAX_DEFAULT_ITEMS];
    struct member members[MAX_DEFAULT_ITEMS];
    struct node list = {.kind = NODE_LIST};
    struct place place = {.key = option->name, .node = &list};
    struct member **end = &list.members;
    struct str rest = str_from(option->initial);
    for (size_t i = 0; rest.len > 0 && i < MAX_DEFAULT_ITEMS; i++) {
        const char *text = arena_copy(reader->arena, str_trim(str_cut(&rest, ',')));
        if (!text) {
            return reader_fail(reader, &place, "out of memory");
        }
        nodes[i] = (struct node){.kind = NODE_SCALAR, .text = text};
        members[i] = (struct member){.value = &nodes[i]};
        *end = &members[i];
        end = &members[i].next;
    }
    return read_option(reader, &place, option, target);
}

static bool set_default(const struct reader *reader, const struct option_spec *option, void *target)
{
    if (option->shape == SHAPE_SECTION) {
        return reader_set_defaults(reader, option->children, (char *)target + option->offset);
    }
    if (!option->initial) {
        return true;
    }
    return option->shape == SHAPE_LIST
               ? set_default_list(reader, option, target)
               : reader_set(reader, option->name, option->initial, option, target);
}

bool reader_set_defaults(const struct reader *reader, const struct option_spec *options,
                         void *target)
{
    while (options->name && set_default(reader, options, target)) {
        options++;
    }
    return !options->name;
}

void reader_note_written(const struct place *level, struct policy *policy)
{
    struct policy_key key = {0};
    while (policy_key_next(&key)) {
        const struct node *node = node_get(level->node, key.section->name);
        if (key.option ? node_get(node, key.option->name) : node) {
            policy->written |= key.bit;
        }
    }
}

static bool is_explicit(const struct level *level, const struct preset_key *key)
{
    while (level && !node_get(node_get(level->place->node, key->section), key->name)) {
        level = level->outer;
    }
    return level != NULL;
}

bool reader_apply_preset(const struct reader *reader, const struct level *level,
                         struct policy *policy)
{
    struct place place = place_child(level->place, "preset");
    int preset = 0;
    if (!place.node) {
        return true;
    }
    if (!read_value(reader, &place, option_find(policy_options, "preset"), &preset)) {
        return false;
    }
    for (const struct preset_key *key = preset_keys; key->section; key++) {
        const struct option_spec *section = option_find(policy_options, key->section);
        const struct option_spec *option = option_find(section->children, key->name);
        policy->written |= policy_key_bit(section->offset + option->offset);
        if (!is_explicit(level, key) && !reader_set(reader, "preset", key->values[preset], option,
                                                    (char *)policy + section->offset)) {
            return false;
        }
    }
    return true;
}
