/* A request's place in a queue that it shares with others. It is in at most one at a time. */
#pragma once

#include "base/list.h"
#include "base/time.h"

/* Timers are coarser than a queue's pace, so turns that were missed are made up, this far back. */
#define WAITER_CATCH_UP_US (20 * MILLISECOND_US)

enum answer {
    ANSWER_PENDING,
    ANSWER_GRANTED,
    ANSWER_REFUSED,
};

struct waiter {
    struct list link;
    /* Asks the owner to call retry_next soon. It must not call into the policy itself. */
    void (*wake)(struct waiter *waiter);
    int64_t arrived_us; /* the request's age */
    enum answer answer;
};

/* NULL when the queue is empty. */
static inline struct waiter *waiter_first(const struct list *queue)
{
    return list_is_empty(queue) ? NULL : CONTAINER_OF(queue->next, struct waiter, link);
}

static inline bool waiter_is_first(const struct list *queue, const struct waiter *waiter)
{
    return queue->next == &waiter->link;
}

static inline void waiter_enqueue(struct list *queue, struct waiter *waiter)
{
    waiter->answer = ANSWER_PENDING;
    list_append(queue, &waiter->link);
}

static inline int64_t waiter_arrival_us(const struct list *link)
{
    return CONTAINER_OF(link, struct waiter, link)->arrived_us;
}

/* Keeps the queue in order of age. Most waiters are its oldest or its youngest, which is quick. */
static inline void waiter_enqueue_by_age(struct list *queue, struct waiter *waiter)
{
    struct list *place = queue;
    if (!list_is_empty(queue) && waiter->arrived_us >= waiter_arrival_us(queue->next)) {
        place = queue->prev;
        while (waiter_arrival_us(place) > waiter->arrived_us) {
            place = place->prev;
        }
    }
    waiter->answer = ANSWER_PENDING;
    list_insert_after(place, &waiter->link);
}

/* In a queue that moves with time, only the first keeps a timer, so it must hear of each change. */
static inline void waiter_wake_first(const struct list *queue)
{
    struct waiter *first = waiter_first(queue);
    if (first != NULL) {
        first->wake(first);
    }
}

/* Takes it out of its queue, and wakes it. */
static inline void waiter_answer(struct waiter *waiter, enum answer answer)
{
    list_remove(&waiter->link);
    waiter->answer = answer;
    waiter->wake(waiter);
}
