/*
 * Small pieces for building JSON. json_pack and the *_new functions take NULL for a value and
 * fail in turn, so a shortage of memory anywhere comes out at the top.
 */
#pragma once

#include "observe/causes.h"

#include <jansson.h>

/* Each takes over both values, and returns the container, or NULL if either of them is NULL. */
json_t *append_json(json_t *array, json_t *item);
json_t *set_json(json_t *object, const char *key, json_t *value);

json_t *count_json(uint64_t count);

/* The Unix time of a monotonic one. `now_us` is the monotonic time at present. */
json_t *time_json(int64_t time_us, int64_t now_us);

/* JSON's null for a cause whose count is 0. */
json_t *cause_json(const struct cause *cause);
json_t *causes_json(struct causes causes);
