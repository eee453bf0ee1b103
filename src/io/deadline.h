/* A task's own deadlines, which it checks each time it runs. */
#pragma once

#include "io/loop.h"

/* Whether that time has come. If not, the task will run when it has. */
static inline bool task_is_due(struct task *task, int64_t when_us)
{
    if (loop_now_us() >= when_us) {
        return true;
    }
    task_wake_at(task, when_us);
    return false;
}
