/* Reads a document's file, and finds and cites the things in it. */
#include "config/document.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

static bool read_file(const char *path, char *bytes, size_t *size, struct error *error)
{
    FILE *file = fopen(path, "rbe");
    if (!file) {
        return error_set(error, "%s: cannot open the file: %s", path, strerror(errno));
    }
    *size = fread(bytes, 1, DOCUMENT_MAX_BYTES + 1, file);
    int failure = ferror(file) ? errno : 0;
    fclose(file);
    if (failure != 0) {
        return error_set(error, "%s: cannot read the file: %s", path, strerror(failure));
    }
    return *size <= DOCUMENT_MAX_BYTES ||
           error_set(error, "%s:1:1: the file is too large: the limit is %dMiB", path,
                     DOCUMENT_MAX_BYTES >> 20);
}

bool document_load(struct document *document, const char *path, struct error *error)
{
    *document = (struct document){.path = path};
    /* A pipe has no size to ask for, and pages that the file does not fill are never touched. */
    char *bytes = malloc(DOCUMENT_MAX_BYTES + 1);
    if (!bytes) {
        return error_set(error, "%s: out of memory", path);
    }
    size_t size = 0;
    bool loaded = read_file(path, bytes, &size, error) &&
                  document_parse(document, path, (struct str){bytes, size}, error);
    free(bytes);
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
