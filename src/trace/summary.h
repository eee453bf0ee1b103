/* A finished request as one JSON object, in the form that tail.h shows. */
#pragma once

#include "call/timeline.h"

#include <jansson.h>

/* NULL when memory is short. */
json_t *summary_of(const struct timeline *timeline);
