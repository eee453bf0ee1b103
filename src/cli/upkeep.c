/* Fits the process for carrying traffic, and tidies it now and then. */
#include "cli/upkeep.h"

#include "base/recycle.h"

#include <event2/event.h>
#include <malloc.h>
#include <stdlib.h>
#include <sys/resource.h>

#define PERIOD_US (2 * SECOND_US)

/* The usual soft limit of 1,024 is there for select(), and far below process.max_connections. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

/* By default glibc gives back each 128 KiB that falls free, and the next requests fault it in. */
static void keep_spare_memory(void)
{
#ifdef M_TRIM_THRESHOLD
    mallopt(M_TRIM_THRESHOLD, 4 << 20);
    mallopt(M_MMAP_THRESHOLD, 1 << 20);
#endif
}

void upkeep_prepare_process(void)
{
    raise_descriptor_limit();
    keep_spare_memory();
    /* An HTTP/2 stream keeps its bytes in libevent's buffers. */
    event_set_mem_functions(recycle_alloc, realloc, recycle_free);
}

static void run(struct task *task)
{
    struct upkeep *upkeep = CONTAINER_OF(task, struct upkeep, task);
    if (loop_now_us() >= upkeep->due_us) {
        registry_sweep(upkeep->daemon->registry);
#ifdef __GLIBC__
        /* By itself glibc gives back only the top of a heap, which one live block can pin. */
        malloc_trim(0);
#endif
        upkeep->due_us = loop_now_us() + PERIOD_US;
    }
    task_wake_at(task, upkeep->due_us);
}

void upkeep_start(struct upkeep *upkeep, struct daemon *daemon)
{
    *upkeep = (struct upkeep){.daemon = daemon};
    task_init(&upkeep->task, run);
    task_wake(&upkeep->task);
}

void upkeep_stop(struct upkeep *upkeep)
{
    task_fini(&upkeep->task);
}
