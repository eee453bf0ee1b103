/* Counts the descriptors that a worker's clients take, and queues the requests that wait. */
#include "io/fd_budget.h"

#include <sys/param.h>
#include <sys/resource.h>

enum {
    MAX_MARGIN = 128
};

/* It outlasts an acceptor's pause, so a crowd that stays is noted again before it is forgotten. */
#define CROWDED_US (200 * MILLISECOND_US)

int fd_budget_process_limit(void)
{
    struct rlimit limit;
    getrlimit(RLIMIT_NOFILE, &limit);
    return (int)MIN(limit.rlim_cur, INT32_MAX);
}

int fd_budget_margin(int share)
{
    return MIN(share / 8, MAX_MARGIN);
}

int fd_budget_max_connections(int size)
{
    return size - 1 - size / 8;
}

void fd_budget_init(struct fd_budget *budget, struct task *relief,
                    void (*on_take)(struct fd_budget *))
{
    *budget = (struct fd_budget){.relief = relief, .on_take = on_take};
    list_init(&budget->waiters);
}

int fd_budget_left(const struct fd_budget *budget)
{
    return budget->size - budget->connections - budget->requests + budget->parked;
}

bool fd_budget_is_crowded(const struct fd_budget *budget)
{
    return !list_is_empty(&budget->waiters) || loop_now_us() < budget->crowded_until_us;
}

void fd_budget_note_crowd(struct fd_budget *budget)
{
    budget->crowded_until_us = loop_now_us() + CROWDED_US;
    task_wake_at(budget->relief, loop_now_us() + CROWDED_US / 2);
}

static void wake_first_waiter(const struct fd_budget *budget)
{
    if (!list_is_empty(&budget->waiters)) {
        task_wake(CONTAINER_OF(budget->waiters.next, struct fd_waiter, link)->task);
    }
}

bool fd_budget_admits_connection(const struct fd_budget *budget)
{
    return list_is_empty(&budget->waiters) && fd_budget_left(budget) > 1 &&
           budget->connections < fd_budget_max_connections(budget->size);
}

void fd_budget_add_connection(struct fd_budget *budget)
{
    budget->connections++;
    budget->on_take(budget);
}

void fd_budget_remove_connection(struct fd_budget *budget)
{
    budget->connections--;
    wake_first_waiter(budget);
}

bool fd_budget_start_request(struct fd_budget *budget, struct fd_waiter *waiter)
{
    bool first = list_is_empty(&budget->waiters) || budget->waiters.next == &waiter->link;
    /* One request may always run, even if a reload has shrunk the budget below its connections. */
    if (first && (fd_budget_left(budget) > 0 || budget->requests == 0)) {
        fd_budget_stop_waiting(budget, waiter);
        budget->requests++;
        budget->on_take(budget);
        return true;
    }
    if (list_is_empty(&waiter->link)) {
        list_append(&budget->waiters, &waiter->link);
        fd_budget_note_crowd(budget);
    }
    return false;
}

void fd_budget_end_request(struct fd_budget *budget)
{
    budget->requests--;
    wake_first_waiter(budget);
}

void fd_budget_stop_waiting(struct fd_budget *budget, struct fd_waiter *waiter)
{
    list_remove(&waiter->link);
    wake_first_waiter(budget);
}

void fd_budget_park(struct fd_budget *budget, bool parked)
{
    budget->parked += parked ? 1 : -1;
    wake_first_waiter(budget);
}
