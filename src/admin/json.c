/* Builds JSON, and spells the values that several parts of /status have. */
#include "admin/json.h"

#include "io/loop.h"

json_t *append_json(json_t *array, json_t *item)
{
    if (json_array_append_new(array, item) != 0) {
        json_decref(array);
        return NULL;
    }
    return array;
}

json_t *set_json(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0) {
        json_decref(object);
        return NULL;
    }
    return object;
}

json_t *count_json(uint64_t count)
{
    return json_integer((json_int_t)count);
}

json_t *time_json(int64_t time_us, int64_t now_us)
{
    return json_integer((loop_wall_us() + time_us - now_us) / SECOND_US);
}

json_t *cause_json(const struct cause *cause)
{
    char name[CAUSE_NAME_SIZE];
    char text[CAUSE_TEXT_SIZE];
    if (cause->count == 0) {
        return json_null();
    }
    return json_pack("{ss ss so}", "name", cause_name(cause, name), "text", cause_text(cause, text),
                     "count", count_json(cause->count));
}

json_t *causes_json(struct causes causes)
{
    json_t *list = json_array();
    size_t count = causes_sort(&causes);
    for (size_t i = 0; i < count; i++) {
        list = append_json(list, cause_json(&causes.items[i]));
    }
    return list;
}
