/* What every command that runs the daemon does for the process around it. */
#pragma once

#include "daemon/daemon.h"

struct upkeep {
    struct task task;
    struct daemon *daemon;
    int64_t due_us;
};

/* Raises the limit on descriptors and tunes the allocator, before the daemon starts. */
void upkeep_prepare_process(void);

/* Does the periodic work that no request should wait for, on the calling thread's loop. */
void upkeep_start(struct upkeep *upkeep, struct daemon *daemon);
void upkeep_stop(struct upkeep *upkeep);
