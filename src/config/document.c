/* Reads a document's file, and finds and cites the things in it. */
#include "config/document.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* A pipe has no size to ask for. Stops past the limit; false with errno set on a failure. */
static bool read_all(FILE *file, char **bytes, size_t *size)
{
    for (size_t room = BUFSIZ; !feof(file) && *size <= DOCUMENT_MAX_BYTES; room *= 2) {
        char *larger = realloc(*bytes, room);
        if (!larger) {
            return false;
        }
        *bytes = larger;
        *size += fread(larger + *size, 1, room - *size, file);
        if (ferror(file)) {
            return false;
        }
    }
    return true;
}

/* What text that is copied from a page or a chat brings along, outside comments. */
static const char *paste_damage(struct str line)
{
    static const char *const spaces[] = {"\u00a0", "\u2007", "\u202f", "\u200b", "\u2060"};
    struct str code = str_trim(str_cut(&line, '#'));
    if (str_starts_with(code, STR("```")) || str_starts_with(code, STR("~~~"))) {
        return "is a Markdown code fence: remove any ``` line or ~~~ line";
    }
    for (size_t i = 0; i < COUNT_OF(spaces); i++) {
        if (memmem(code.ptr, code.len, spaces[i], strlen(spaces[i]))) {
            return "holds a no-break or zero-width space: retype it with plain spaces";
        }
    }
    return NULL;
}

static void find_paste_damage(struct document *document, struct str text)
{
    if (str_starts_with(text, STR("\ufeff"))) {
        text = (struct str){text.ptr + strlen("\ufeff"), text.len - strlen("\ufeff")};
    }
    while (text.len > 0 && !document->damage) {
        document->damage = paste_damage(str_cut(&text, '\n'));
        document->damaged_line++;
    }
}

bool document_load(struct document *document, const char *path, struct error *error)
{
    *document = (struct document){.path = path};
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return error_set(error, "%s: cannot open the file: %s", path, strerror(errno));
    }
    char *bytes = NULL;
    size_t size = 0;
    bool loaded = false;
    if (!read_all(file, &bytes, &size)) {
        error_set(error, "%s: cannot read the file: %s", path, strerror(errno));
    } else if (size > DOCUMENT_MAX_BYTES) {
        error_set(error, "%s:1:1: the file is too large: the limit is %dMiB", path,
                  DOCUMENT_MAX_BYTES >> 20);
    } else {
        find_paste_damage(document, (struct str){bytes, size});
        loaded = document_parse(document, (struct str){bytes, size}, error);
    }
    free(bytes);
    fclose(file);
    return loaded;
}

void document_fini(struct document *document)
{
    arena_fini(&document->arena);
    document->root = NULL;
}

bool document_blame(const struct document *document, const struct node *node, struct error *error)
{
    if (node && node->line > 0) {
        /* Such damage is invisible, and its error baffling, so the damage is named first. */
        if (document->damage) {
            error_set(error, "line %u %s (%s)", document->damaged_line, document->damage,
                      error->text);
        }
        error_set(error, "%s:%u:%u: %s", document->path, node->line, node->column, error->text);
    }
    return false;
}

const struct node *node_get(const struct node *map, const char *key)
{
    if (!map || map->kind != NODE_MAP) {
        return NULL;
    }
    const struct member *member = map->members;
    while (member && strcmp(member->key->text, key) != 0) {
        member = member->next;
    }
    return member ? member->value : NULL;
}

size_t node_count(const struct node *node)
{
    size_t count = 0;
    for (const struct member *member = node ? node->members : NULL; member; member = member->next) {
        count++;
    }
    return count;
}

const char *document_quote(const char *text, char quoted[QUOTE_SIZE])
{
    /* A URL keeps its secrets before an @ or after a ?, and may be written under any key. */
    const char *at = strrchr(text, '@');
    const char *start = at ? at : text;
    size_t length = strnlen(start, QUOTE_SIZE - sizeof "\"......\"");
    const char *query = strchr(text, '?');
    if (query && query < start + length) {
        length = query < start ? 0 : (size_t)(query + 1 - start);
    }
    while (length > 0 && (start[length] & 0xc0) == 0x80) {
        length--; /* back to the start of a UTF-8 character */
    }
    snprintf(quoted, QUOTE_SIZE, "\"%s%.*s%s\"", at ? "..." : "", (int)length, start,
             start[length] != '\0' ? "..." : "");
    for (char *c = quoted; *c != '\0'; c++) {
        if (iscntrl((unsigned char)*c)) {
            *c = '?';
        }
    }
    return quoted;
}
