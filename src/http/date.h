/* Dates in field values. Each parser takes the whole text, and gives the time since the epoch. */
#pragma once

#include "base/str.h"

/* "Sun, 04 Jan 2026 12:00:30 GMT", the one form that HTTP lets a sender write. */
bool date_parse_imf(struct str text, int64_t *time_us);

/* That or either of HTTP's obsolete forms. `wall_us` places a year of two digits. */
bool date_parse_http(struct str text, int64_t wall_us, int64_t *time_us);

/* "2026-01-04T12:00:30.25Z", or with an offset in place of the Z. */
bool date_parse_rfc3339(struct str text, int64_t *time_us);
