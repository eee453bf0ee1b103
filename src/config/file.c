/* Reads a document's file, and looks in it for the damage that pasting does. */
#include "config/document.h"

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
        text = str_skip(text, strlen("\ufeff"));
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
