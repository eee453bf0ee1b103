/* Makes any bytes safe to show in a log line or on a terminal. */
#pragma once

#include "base/str.h"

/*
 * Writes printable ASCII as it is, and every other byte as \xNN. What does not fit in `size`, which
 * is at least 8, is cut off and marked with "...". The result is terminated, and lies in `space`.
 */
struct str escape_bytes(struct str bytes, char *space, size_t size);
