/* Finds and cites the things in a document. */
#include "config/document.h"

#include <ctype.h>
#include <stdio.h>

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
