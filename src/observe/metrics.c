/* One atomic number for each metric. */
#include "observe/metrics.h"

#include "base/time.h"

#include <stdalign.h>
#include <stdatomic.h>
#include <time.h>

/* A cache line each, so that workers which count different things do not slow each other. */
static struct {
    alignas(64) _Atomic int64_t value;
} metrics[METRIC_COUNT];

void metric_add(enum metric metric, int64_t amount)
{
    metrics[metric].value += amount;
}

void metric_set(enum metric metric, int64_t value)
{
    metrics[metric].value = value;
}

int64_t metric_get(enum metric metric)
{
    return metrics[metric].value;
}

int64_t metric_age(enum metric metric)
{
    int64_t since = metric_get(metric);
    return since != 0 ? time_max(time(NULL) - since, 0) : 0;
}
