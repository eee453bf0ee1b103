/* Builds a document's tree from libyaml's events. Its own loader has no limits and no merges. */
#include "config/document.h"

#include "base/list.h"
#include "base/table.h"

#include <yaml.h>

enum {
    /* Long text weighs more, since it is copied wherever an alias leads to it. */
    TEXT_BYTES_PER_WEIGHT = 32
};

/* An anchor, or a key of the mapping being read. */
struct name {
    struct table_entry entry;
    const struct node *node; /* NULL while an anchor's value is still being read */
};

struct composer {
    struct document *document;
    struct str bytes;
    struct error *error;
    yaml_parser_t parser;
    yaml_event_t event;
    struct table anchors;
    size_t weight;
};

/* A mapping or list under construction. */
struct collection {
    struct member **end;
    struct table keys;
    struct arena names;
};

/* What usually lies behind each of libyaml's complaints. */
static const struct {
    const char *problem, *advice;
} advice_table[] = {
    {"tab character", "indent with spaces, not tabs"},
    {"cannot start any token",
     "indent with spaces, not tabs; quote a value that starts with @, ` or %"},
    {"alphabetic or numeric", "quote a value that starts with * or &, as in \"*.example.com\""},
    {"mapping values are not", "check the indentation, and that each key has a colon and a space"},
    {"expected ':'", "each key needs a colon and a space after it"},
    {"expected key", "check the indentation and the quotes"},
    {"expected '-'", "check the indentation"},
    {"expected ','", "close the bracket, and quote a value that holds ${NAME}, [ or ]"},
    {"unexpected ':'", "quote a value that holds a colon"},
    {"node content", "quote a value that starts with punctuation, as in \"[::1]:3128\""},
    {"<document start>", "the file must be one mapping, of lines such as \"key: value\""},
    {"end of stream", "a quote is not closed"},
};

static struct node position_of(yaml_mark_t mark)
{
    return (struct node){.line = (unsigned)mark.line + 1, .column = (unsigned)mark.column + 1};
}

static bool blame_mark(struct composer *composer, yaml_mark_t mark)
{
    struct node position = position_of(mark);
    return document_blame(composer->document, &position, composer->error);
}

static bool fail(struct composer *composer, const char *cause)
{
    error_set(composer->error, "%s", cause);
    return blame_mark(composer, composer->event.start_mark);
}

/* For bytes that it cannot decode, libyaml gives an offset and no line. */
static bool fail_decoding(struct composer *composer)
{
    yaml_mark_t mark = {0};
    for (size_t i = 0; i < composer->parser.problem_offset && i < composer->bytes.len; i++) {
        bool ends_line = composer->bytes.ptr[i] == '\n';
        mark.line += ends_line;
        mark.column = ends_line ? 0 : mark.column + 1;
    }
    error_set(composer->error, "%s; save the file as plain text in the UTF-8 encoding",
              composer->parser.problem);
    return blame_mark(composer, mark);
}

static bool fail_syntax(struct composer *composer)
{
    const yaml_parser_t *parser = &composer->parser;
    struct error *error = composer->error;
    error_set(error, "invalid YAML: %s", parser->problem);
    if (parser->context && parser->context_mark.line != parser->problem_mark.line) {
        error_set(error, "%s %s from line %zu", error->text, parser->context,
                  parser->context_mark.line + 1);
    }
    for (size_t i = 0; i < COUNT_OF(advice_table); i++) {
        if (strstr(parser->problem, advice_table[i].problem)) {
            error_set(error, "%s; %s", error->text, advice_table[i].advice);
        }
    }
    return blame_mark(composer, parser->problem_mark);
}

static bool advance(struct composer *composer)
{
    yaml_event_delete(&composer->event);
    if (yaml_parser_parse(&composer->parser, &composer->event)) {
        return true;
    }
    if (!composer->parser.problem) {
        return fail(composer, "out of memory");
    }
    return composer->parser.error == YAML_READER_ERROR ? fail_decoding(composer)
                                                       : fail_syntax(composer);
}

static void *allocate(struct composer *composer, struct arena *arena, size_t size)
{
    void *memory = arena_alloc(arena, 1, size);
    if (!memory) {
        fail(composer, "out of memory");
    }
    return memory;
}

static const char *copy_text(struct composer *composer, const yaml_char_t *text)
{
    const char *copy = arena_copy(&composer->document->arena, str_from((const char *)text));
    if (!copy) {
        fail(composer, "out of memory");
    }
    return copy;
}

static bool add_weight(struct composer *composer, size_t weight)
{
    composer->weight += weight;
    if (composer->weight > DOCUMENT_MAX_WEIGHT) {
        error_set(composer->error, "aliases expand to too many values: the limit is %d",
                  DOCUMENT_MAX_WEIGHT);
    } else if (composer->document->arena.size > DOCUMENT_MAX_MEMORY) {
        error_set(composer->error, "the file has too many values: the limit is %dMiB of memory",
                  DOCUMENT_MAX_MEMORY >> 20);
    } else {
        return true;
    }
    return blame_mark(composer, composer->event.start_mark);
}

static struct name *find_name(const struct table *table, const char *text)
{
    struct table_entry *entry = table_find(table, str_from(text));
    return entry ? CONTAINER_OF(entry, struct name, entry) : NULL;
}

static struct name *add_name(struct composer *composer, struct table *table, struct arena *arena,
                             const char *text)
{
    struct name *name = allocate(composer, arena, sizeof *name);
    if (name && !table_insert(table, &name->entry, str_from(text))) {
        fail(composer, "out of memory");
        return NULL;
    }
    return name;
}

/* A later anchor of the same name takes over, as YAML says. */
static struct name *open_anchor(struct composer *composer, const yaml_char_t *text)
{
    struct name *anchor = find_name(&composer->anchors, (const char *)text);
    if (anchor) {
        anchor->node = NULL;
        return anchor;
    }
    const char *copy = copy_text(composer, text);
    return copy ? add_name(composer, &composer->anchors, &composer->document->arena, copy) : NULL;
}

static const struct node *follow_alias(struct composer *composer)
{
    const char *text = (const char *)composer->event.data.alias.anchor;
    const struct name *anchor = find_name(&composer->anchors, text);
    if (anchor && anchor->node) {
        return add_weight(composer, anchor->node->weight) ? anchor->node : NULL;
    }
    error_set(composer->error, "the alias *%.64s %s", text,
              anchor ? "is inside its own anchor, which makes a cycle" : "has no anchor above it");
    blame_mark(composer, composer->event.start_mark);
    return NULL;
}

static bool fill_scalar(struct composer *composer, struct node *node)
{
    const yaml_event_t *event = &composer->event;
    node->text = copy_text(composer, event->data.scalar.value);
    if (!node->text) {
        return false;
    }
    struct str text = str_from(node->text);
    if (text.len != event->data.scalar.length) {
        return fail(composer, "a value cannot hold a NUL character");
    }
    bool is_null =
        event->data.scalar.plain_implicit &&
        (text.len == 0 || str_equal(text, STR("~")) || str_equal_nocase(text, STR("null")));
    node->kind = is_null ? NODE_NULL : NODE_SCALAR;
    return add_weight(composer, text.len / TEXT_BYTES_PER_WEIGHT);
}

static bool append(struct composer *composer, struct collection *collection, const struct node *key,
                   const struct node *value)
{
    struct member *member = allocate(composer, &composer->document->arena, sizeof *member);
    if (!member) {
        return false;
    }
    *member = (struct member){.key = key, .value = value};
    *collection->end = member;
    collection->end = &member->next;
    return add_weight(composer, 0);
}

static bool claim_key(struct composer *composer, struct collection *map, const struct node *key)
{
    char quoted[QUOTE_SIZE];
    if (!key->text) {
        error_set(composer->error, "a key must be plain text; quote a value that starts with [ or "
                                   "{, as in \"[::1]:3128\"");
        return document_blame(composer->document, key, composer->error);
    }
    struct name *name = find_name(&map->keys, key->text);
    if (name) {
        error_set(composer->error, "duplicate key %s, first set on line %u",
                  document_quote(key->text, quoted), name->node->line);
        return document_blame(composer->document, key, composer->error);
    }
    name = add_name(composer, &map->keys, &map->names, key->text);
    if (name) {
        name->node = key;
    }
    return name != NULL;
}

static bool merge_one(struct composer *composer, struct collection *map, const struct node *source)
{
    if (source->kind != NODE_MAP && source->kind != NODE_NULL) {
        error_set(composer->error, "<< merges a mapping or a list of them, as in <<: *name");
        return document_blame(composer->document, source, composer->error);
    }
    for (const struct member *member = source->members; member; member = member->next) {
        if (!find_name(&map->keys, member->key->text) &&
            !(claim_key(composer, map, member->key) &&
              append(composer, map, member->key, member->value))) {
            return false;
        }
    }
    return true;
}

/* Runs last, so that the mapping's own keys win; then the earliest source does. */
static bool merge(struct composer *composer, struct collection *map, const struct node *sources)
{
    if (sources->kind != NODE_LIST) {
        return merge_one(composer, map, sources);
    }
    const struct member *source = sources->members;
    while (source && merge_one(composer, map, source->value)) {
        source = source->next;
    }
    return !source;
}

static const struct node *compose(struct composer *composer, int depth);

static bool fill_map(struct composer *composer, struct collection *map, int depth)
{
    const struct node *sources = NULL;
    while (advance(composer)) {
        if (composer->event.type == YAML_MAPPING_END_EVENT) {
            return !sources || merge(composer, map, sources);
        }
        const struct node *key = compose(composer, depth);
        if (!key || !claim_key(composer, map, key) || !advance(composer)) {
            return false;
        }
        const struct node *value = compose(composer, depth);
        if (value && strcmp(key->text, "<<") == 0) {
            sources = value;
        } else if (!value || !append(composer, map, key, value)) {
            return false;
        }
    }
    return false;
}

static bool fill_list(struct composer *composer, struct collection *list, int depth)
{
    while (advance(composer)) {
        if (composer->event.type == YAML_SEQUENCE_END_EVENT) {
            return true;
        }
        const struct node *item = compose(composer, depth);
        if (!item || !append(composer, list, NULL, item)) {
            return false;
        }
    }
    return false;
}

static bool fill(struct composer *composer, struct node *node, int depth)
{
    if (composer->event.type == YAML_SCALAR_EVENT) {
        return fill_scalar(composer, node);
    }
    if (depth == DOCUMENT_MAX_DEPTH) {
        error_set(composer->error, "nested too deeply: the limit is %d levels", depth);
        return document_blame(composer->document, node, composer->error);
    }
    struct collection collection = {.end = &node->members};
    node->kind = composer->event.type == YAML_MAPPING_START_EVENT ? NODE_MAP : NODE_LIST;
    bool filled = node->kind == NODE_MAP ? fill_map(composer, &collection, depth + 1)
                                         : fill_list(composer, &collection, depth + 1);
    table_fini(&collection.keys);
    arena_fini(&collection.names);
    return filled;
}

/* Reads the value that starts at the current event, and stops on its last one. */
static const struct node *compose(struct composer *composer, int depth)
{
    if (composer->event.type == YAML_ALIAS_EVENT) {
        return follow_alias(composer);
    }
    /* Scalars, lists and mappings all start with these two members. */
    const yaml_char_t *anchor_name = composer->event.data.scalar.anchor;
    const char *tag = (const char *)composer->event.data.scalar.tag;
    if (tag && !str_starts_with(str_from(tag), STR("tag:yaml.org,2002:"))) {
        fail(composer, "tags are not supported; \"${NAME}\" reads the environment");
        return NULL;
    }
    struct name *anchor = anchor_name ? open_anchor(composer, anchor_name) : NULL;
    struct node *node = allocate(composer, &composer->document->arena, sizeof *node);
    if (!node || (anchor_name && !anchor)) {
        return NULL;
    }
    size_t weight_before = composer->weight;
    *node = position_of(composer->event.start_mark);
    if (!add_weight(composer, 1) || !fill(composer, node, depth)) {
        return NULL;
    }
    node->weight = (unsigned)(composer->weight - weight_before);
    if (anchor) {
        anchor->node = node;
    }
    return node;
}

/* Empty documents are let pass: templates often leave a stray "---". */
static bool compose_stream(struct composer *composer)
{
    while (advance(composer)) {
        if (composer->event.type == YAML_STREAM_END_EVENT) {
            return true;
        }
        if (composer->event.type != YAML_DOCUMENT_START_EVENT) {
            continue;
        }
        yaml_mark_t start = composer->event.start_mark;
        const struct node *root = advance(composer) ? compose(composer, 0) : NULL;
        if (!root) {
            return false;
        }
        if (root->kind != NODE_NULL && composer->document->root) {
            error_set(composer->error, "a second YAML document starts here; remove the ---");
            return blame_mark(composer, start);
        }
        if (root->kind != NODE_NULL) {
            composer->document->root = root;
        }
    }
    return false;
}

bool document_parse(struct document *document, struct str bytes, struct error *error)
{
    struct composer composer = {.document = document, .bytes = bytes, .error = error};
    if (!yaml_parser_initialize(&composer.parser)) {
        return fail(&composer, "out of memory");
    }
    yaml_parser_set_input_string(&composer.parser, (const unsigned char *)bytes.ptr, bytes.len);
    bool composed = compose_stream(&composer);
    yaml_event_delete(&composer.event);
    yaml_parser_delete(&composer.parser);
    table_fini(&composer.anchors);
    return composed;
}
