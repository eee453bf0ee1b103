/* A fixed-size set of hashes, each of which is forgotten at its own time. For any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum {
    MEMO_ROWS = 512,
    MEMO_ROW_SIZE = 8,
};

/* All zeros is an empty one. */
struct memo {
    struct memo_entry {
        uint64_t key;
        int64_t until_us;
    } rows[MEMO_ROWS][MEMO_ROW_SIZE];
};

bool memo_holds(const struct memo *memo, uint64_t key, int64_t now_us);

/*
 * Returns whether it held the key already. In a full row, the entry that would be forgotten first
 * makes way. A time in the past forgets the key.
 */
bool memo_keep(struct memo *memo, uint64_t key, int64_t now_us, int64_t until_us);
