/* A YAML file as a tree, with aliases and merges resolved and no key repeated. */
#pragma once

#include "base/arena.h"
#include "base/error.h"

enum {
    DOCUMENT_MAX_BYTES = 16 << 20,
    DOCUMENT_MAX_MEMORY = 64 << 20,
    DOCUMENT_MAX_DEPTH = 32,
    DOCUMENT_MAX_WEIGHT = 4000000,
    QUOTE_SIZE = 80,
};

enum node_kind {
    NODE_NULL,
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAP,
};

struct member {
    const struct node *key; /* NULL in a list */
    const struct node *value;
    struct member *next;
};

struct node {
    enum node_kind kind;
    unsigned line, column; /* from 1; 0 for a value that is not from a file */
    unsigned weight;       /* the values in it, counting an alias as all that it stands for */
    const char *text;      /* of a scalar or a null */
    struct member *members;
};

struct document {
    const char *path;
    const struct node *root; /* NULL for an empty file */
    const char *damage;      /* the first sign that the text was pasted badly, or NULL */
    unsigned damaged_line;
    struct arena arena;
};

/* Call document_fini whatever this returns. `path` is borrowed. */
bool document_load(struct document *document, const char *path, struct error *error);
void document_fini(struct document *document);

/* The same for text that is in memory. `document` is all zeros but for its `path`. */
bool document_parse(struct document *document, struct str bytes, struct error *error);

/* Puts "FILE:LINE:COLUMN: " before the error's text. Always false. */
bool document_blame(const struct document *document, const struct node *node, struct error *error);

/* NULL unless `map` is a mapping with that key. */
const struct node *node_get(const struct node *map, const char *key);
size_t node_count(const struct node *node);

/* The user's text, fit for a message: quoted, short, on one line and with no password. */
const char *document_quote(const char *text, char quoted[QUOTE_SIZE]);
