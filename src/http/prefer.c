/* Reads and rewrites Prefer. It splits the list itself, since a quoted value may hold commas. */
#include "http/prefer.h"

#include "http/params.h"

static struct str list_at(const struct head *request, size_t index)
{
    const struct field *field = &request->fields[index];
    return field->id == FIELD_PREFER && !field->hop_by_hop ? field->value : STR("");
}

static bool is_named(struct str preference, struct str name)
{
    struct str pair = str_cut(&preference, ';');
    return str_equal_nocase(str_trim(str_cut(&pair, '=')), name);
}

bool prefer_has(const struct head *request, struct str name)
{
    for (size_t i = 0; head_has(request, FIELD_PREFER) && i < request->field_count; i++) {
        for (struct str rest = list_at(request, i); rest.len > 0;) {
            if (is_named(params_cut(&rest, ','), name)) {
                return true;
            }
        }
    }
    return false;
}

struct str prefer_without(const struct head *request, struct str name, char *space)
{
    char *end = space;
    for (size_t i = 0; i < request->field_count; i++) {
        for (struct str rest = list_at(request, i); rest.len > 0;) {
            struct str preference = str_trim(params_cut(&rest, ','));
            if (preference.len > 0 && !is_named(preference, name)) {
                end = str_put(str_put(end, end == space ? STR("") : STR(", ")), preference);
            }
        }
    }
    return (struct str){space, (size_t)(end - space)};
}

/* At worst each preference is one byte long, and gets a comma and a space before it. */
size_t prefer_size(const struct head *request)
{
    size_t size = 0;
    for (size_t i = 0; i < request->field_count; i++) {
        size += 3 * list_at(request, i).len;
    }
    return size;
}
