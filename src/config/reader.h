/* Fills structs from a document, as the option table directs. */
#pragma once

#include "config/document.h"
#include "config/options.h"
#include "policy/settings.h"

struct reader {
    const struct document *document;
    struct arena *arena; /* holds what the filled structs point to */
    struct error *error;
};

/* The layout of every list that an option fills. */
struct any_list {
    void *items;
    size_t count;
};

/* A node and the keys that lead to it, for error messages. */
struct place {
    const struct place *parent; /* NULL at the top */
    const char *key;            /* NULL for the document itself and for an item of a list */
    size_t index;               /* of an item */
    const struct node *node;    /* NULL when the key is absent */
};

/* A section that may hold policy, and the one that it inherits from. */
struct level {
    const struct level *outer;
    const struct place *place;
};

struct place place_child(const struct place *parent, const char *key);

/* Sets "FILE:LINE:COLUMN: key: cause", at the nearest node that exists. Always false. */
bool reader_fail(const struct reader *reader, const struct place *place, const char *format, ...)
    __attribute__((format(printf, 3, 4)));

/* Zeroed memory, or NULL with the error set. */
void *reader_allocate(const struct reader *reader, const struct place *place, size_t count,
                      size_t size);

/* The items of a list. Anything else counts as a list of one, which is then built in `single`. */
const struct member *reader_items(const struct node *node, struct member *single, size_t *count);

bool reader_set_defaults(const struct reader *reader, const struct option_spec *options,
                         void *target);

/* Reads `text`, which is not from the file, as the value of `option`. Errors cite `label`. */
bool reader_set(const struct reader *reader, const char *label, const char *text,
                const struct option_spec *option, void *target);

/* Reads the keys that are present. Presets, and lists and maps of sections, are the caller's. */
bool reader_read(const struct reader *reader, const struct place *place,
                 const struct option_spec *options, void *target);

/* Sets the bit in `written` of each key that this level has. */
void reader_note_written(const struct place *level, struct policy *policy);

/* The level's preset, if it has one, goes to each key that neither it nor an outer level sets. */
bool reader_apply_preset(const struct reader *reader, const struct level *level,
                         struct policy *policy);

/* The level's rules go before those that it inherits. */
bool reader_read_rules(const struct reader *reader, const struct place *level,
                       struct policy *policy);
