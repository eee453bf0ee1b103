/* Instants and durations are int64_t microseconds, named `_us`. */
#pragma once

#include <stdint.h>

#define MILLISECOND_US INT64_C(1000)
#define SECOND_US INT64_C(1000000)
/* Later than any deadline, and far enough from INT64_MAX that adding to it cannot overflow. */
#define NEVER_US (INT64_MAX / 4)

static inline int64_t time_min(int64_t a_us, int64_t b_us)
{
    return a_us < b_us ? a_us : b_us;
}

static inline int64_t time_max(int64_t a_us, int64_t b_us)
{
    return a_us > b_us ? a_us : b_us;
}
