/* Comparing, splitting and converting borrowed text. */
#include "base/str.h"

#include <strings.h>

bool str_equal_nocase(struct str a, struct str b)
{
    return a.len == b.len && (a.len == 0 || strncasecmp(a.ptr, b.ptr, a.len) == 0);
}

bool str_to_count(struct str text, int64_t *count)
{
    int64_t value = 0;
    for (size_t i = 0; i < text.len; i++) {
        int digit = text.ptr[i] - '0';
        if (digit < 0 || digit > 9 ||
            (value >= INT64_MAX / 10 && value > (INT64_MAX - digit) / 10)) {
            return false;
        }
        value = value * 10 + digit;
    }
    *count = value;
    return text.len > 0;
}

struct str str_from_count(uint64_t count, char space[STR_COUNT_SIZE])
{
    size_t start = STR_COUNT_SIZE;
    do {
        space[--start] = (char)('0' + count % 10);
        count /= 10;
    } while (count > 0);
    return (struct str){space + start, STR_COUNT_SIZE - start};
}
