/* Keeps a TCP socket's receive buffer small until its bytes have shown that they are wanted. */
#pragma once

#include <stddef.h>
#include <stdint.h>

enum {
    /* A smaller read need not be noted, so small messages cost no system call. */
    AUTOTUNE_BULK_READ = 16 * 1024
};

/* All zeros is that of a new socket. */
struct autotune {
    uint16_t read_kib; /* 0 before the first note, and counted only while the buffer is held */
};

/* Notes a read of `count` bytes. With 0, it notes that a large read is about to be made. */
void autotune_note_read(struct autotune *autotune, int fd, size_t count);
