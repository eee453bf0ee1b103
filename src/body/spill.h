/*
 * An unlinked temporary file that an event loop can append to and read without blocking. It
 * belongs to one task, which is woken when what it waited for has happened.
 */
#pragma once

#include "base/io_result.h"
#include "base/str.h"
#include "io/loop.h"

#include <sys/types.h>

enum {
    /* About how much is written or read at a time. A file keeps at most four such in memory. */
    SPILL_BLOCK_SIZE = 128 * 1024
};

struct spill;

/* NULL when memory or threads are short. The file goes in $TMPDIR, or else in /var/tmp. */
struct spill *spill_new(struct task *owner);

void spill_set_owner(struct spill *spill, struct task *owner);

/* Returns at once, and the file is closed later. Harmless on NULL. */
void spill_free(struct spill *spill);

/*
 * Takes all of `data`, or none when memory is short or an earlier write has failed. What it has
 * taken stays readable even if the disk then refuses it.
 */
bool spill_append(struct spill *spill, struct str data);

/* True when the owner should append no more until it is woken, because the disk is behind. */
bool spill_must_wait(struct spill *spill);

/*
 * Shows some of the bytes from `offset`, which is below the length, until the owner's next call
 * or the end of its run. Returns their count, IO_AGAIN or IO_FAILED.
 */
ssize_t spill_read(struct spill *spill, int64_t offset, const char **data);
