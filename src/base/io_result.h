/* What a read or a write returns in place of a count of bytes. */
#pragma once

enum {
    IO_EOF = 0,
    IO_AGAIN = -1,
    IO_FAILED = -2,
};
