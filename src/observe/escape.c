/* Makes any bytes safe to show in a log line or on a terminal. */
#include "observe/escape.h"

#include <stdio.h>

#define CUT_MARK "..."

struct str escape_bytes(struct str bytes, char *space, size_t size)
{
    size_t length = 0;
    for (size_t i = 0; i < bytes.len; i++) {
        unsigned char byte = (unsigned char)bytes.ptr[i];
        size_t width = byte >= ' ' && byte <= '~' ? 1 : 4;
        if (length + width + sizeof(CUT_MARK) > size) {
            return (struct str){space, (size_t)(stpcpy(space + length, CUT_MARK) - space)};
        }
        if (width == 1) {
            space[length] = (char)byte;
        } else {
            snprintf(space + length, width + 1, "\\x%02x", byte);
        }
        length += width;
    }
    space[length] = '\0';
    return (struct str){space, length};
}
