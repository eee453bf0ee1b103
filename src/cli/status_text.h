/* The JSON of /status, as `retryd status` prints it for a person. */
#pragma once

#include <jansson.h>

/* `status` may hold anything. */
void status_print_text(const json_t *status);
