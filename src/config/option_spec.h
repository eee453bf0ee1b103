/* What is declared of one option: its name, place, type, default and bounds. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct value_type;

enum option_shape {
    SHAPE_VALUE,
    SHAPE_LIST,    /* of values: a pointer and a count, or else one set that each item adds to */
    SHAPE_FIELDS,  /* a mapping of HTTP fields' names to their values: a struct field_list */
    SHAPE_SECTION, /* a mapping with the keys in `children` */
    SHAPE_SECTION_LIST,
    SHAPE_SECTION_MAP, /* sections under names that the user chooses */
};

/* An array of options ends with a NULL name. */
struct option_spec {
    const char *name;
    size_t offset; /* in the struct that its section fills */
    size_t size;   /* read only for the keys of a struct policy */
    const struct value_type *type;
    const char *initial; /* the default, as a user would write it; commas part a list's items */
    double min, max;     /* in the unit that is stored */
    const char *const *choices; /* ended by NULL, in the order of the enum */
    const struct option_spec *children;
    enum option_shape shape;
    bool needs_restart;
    const char *help;
};
