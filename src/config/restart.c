/* Compares two configs on the keys that a reload cannot change. */
#include "config/config.h"

#include "config/reader.h"

static bool same_value(const struct value_type *type, const void *a, const void *b)
{
    if (!type->is_text) {
        return memcmp(a, b, type->size) == 0;
    }
    const char *a_text = *(const char *const *)a;
    const char *b_text = *(const char *const *)b;
    return a_text && b_text ? strcmp(a_text, b_text) == 0 : a_text == b_text;
}

/* Bytes can be compared, since no list that needs a restart has pointers in its items. */
static bool same_list(const struct value_type *type, const struct any_list *a,
                      const struct any_list *b)
{
    return a->count == b->count &&
           (a->count == 0 || memcmp(a->items, b->items, a->count * type->size) == 0);
}

static bool same_option(const struct option_spec *option, const char *a_section,
                        const char *b_section)
{
    const void *a = a_section + option->offset;
    const void *b = b_section + option->offset;
    if (!option->children) {
        return option->shape == SHAPE_LIST ? same_list(option->type, a, b)
                                           : same_value(option->type, a, b);
    }
    const struct option_spec *child = option->children;
    while (child->name && same_option(child, a, b)) {
        child++;
    }
    return !child->name;
}

bool config_needs_restart(const struct config *running, const struct config *next,
                          struct error *keys)
{
    keys->text[0] = '\0';
    for (const struct option_spec *section = config_options; section->name; section++) {
        for (const struct option_spec *option = section->children; option->name; option++) {
            if (option->needs_restart &&
                !same_option(option, (const char *)running + section->offset,
                             (const char *)next + section->offset)) {
                error_set(keys, "%s%s%s.%s", keys->text, keys->text[0] ? ", " : "", section->name,
                          option->name);
            }
        }
    }
    return keys->text[0] != '\0';
}
