/* A request body kept for sending again: in memory, then in an unlinked temporary file. */
#pragma once

#include "base/io_result.h"
#include "config/config.h"
#include "io/loop.h"

#include <sys/types.h>

enum {
    /* A longer body prefers the disk ($TMPDIR, or /var/tmp), and leaves memory to the others. */
    REPLAY_SMALL_BODY = 1024 * 1024
};

struct replay_store;

/* With only `owner` set it is empty, and holds nothing on the heap. */
struct replay {
    struct task *owner; /* woken when a wait for the disk is over */
    struct replay_store *store;
    int64_t length;
};

/* Leaves `from` empty. */
struct replay replay_move(struct replay *from, struct task *owner);

/* Leaves it empty. */
void replay_fini(struct replay *replay);

/*
 * Keeps all of `data` or none. False past `replay_memory` and `replay_disk`, or when the disk is
 * full; what was kept stays readable. `expected` is the body's whole length, or negative.
 */
bool replay_append(struct replay *replay, struct str data, int64_t expected,
                   const struct process_settings *limits);

/* Whether any of it is in a file. */
bool replay_is_spilled(const struct replay *replay);

/* True when the owner should append no more until it is woken, because the disk is behind. */
bool replay_must_wait(struct replay *replay);

/*
 * Shows some of the bytes from `offset`, which is below `length`, until the owner's next call or
 * the end of its run. Returns their count, IO_AGAIN while the disk is read, or IO_FAILED.
 */
ssize_t replay_read(struct replay *replay, int64_t offset, const char **data);
