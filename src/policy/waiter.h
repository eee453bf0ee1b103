/* A request's place in one of the protection's queues. It is in at most one at a time. */
#pragma once

#include "base/list.h"
#include "base/time.h"

enum answer {
    ANSWER_PENDING,
    ANSWER_GRANTED,
    ANSWER_REFUSED,
};

struct waiter {
    struct list link;
    /* Asks the owner to call retry_next soon. Runs inside calls on the protection; never re-enters.
     */
    void (*wake)(struct waiter *waiter);
    int64_t arrived_us; /* the request's age */
    enum answer answer;
};

/* NULL when the queue is empty. */
static inline struct waiter *waiter_first(const struct list *queue)
{
    return list_is_empty(queue) ? NULL : CONTAINER_OF(queue->next, struct waiter, link);
}

static inline void waiter_enqueue(struct list *queue, struct waiter *waiter)
{
    waiter->answer = ANSWER_PENDING;
    list_append(queue, &waiter->link);
}

/* Takes it out of its queue, and wakes it. */
static inline void waiter_answer(struct waiter *waiter, enum answer answer)
{
    list_remove(&waiter->link);
    waiter->answer = answer;
    waiter->wake(waiter);
}
