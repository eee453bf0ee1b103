/* A request body kept for sending again: in memory, then in an unlinked temporary file. */
#pragma once

#include "config/config.h"

enum {
    /* A longer body prefers the disk ($TMPDIR, or /var/tmp), and leaves memory to the others. */
    REPLAY_SMALL_BODY = 1024 * 1024
};

struct replay_store;

/* All zeros is an empty one, which holds nothing on the heap. */
struct replay {
    struct replay_store *store;
    int64_t length;
};

/* Leaves it empty. */
void replay_fini(struct replay *replay);

/*
 * Keeps all of `data` or none. False past `replay_memory` and `replay_disk`, or when the disk is
 * full; what was kept stays readable. `expected` is the body's whole length, or negative.
 */
bool replay_append(struct replay *replay, struct str data, int64_t expected,
                   const struct process_settings *limits);

/*
 * Some of the bytes from `offset`, which is below `length`; empty when the file cannot be read.
 * They are valid until this thread's next call of any function here.
 */
struct str replay_read(struct replay *replay, int64_t offset);
