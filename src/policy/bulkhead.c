/* Counts the places in use, and hands each one that falls free to the oldest waiter. */
#include "policy/bulkhead.h"

void bulkhead_init(struct bulkhead *bulkhead, const struct limit_settings *settings)
{
    *bulkhead = (struct bulkhead){.settings = settings};
    list_init(&bulkhead->queue);
}

void bulkhead_admit_waiters(struct bulkhead *bulkhead)
{
    while (!list_is_empty(&bulkhead->queue) && bulkhead_has_place(bulkhead)) {
        bulkhead->active++;
        waiter_answer(waiter_first(&bulkhead->queue), ANSWER_GRANTED);
    }
}

void bulkhead_ask(struct bulkhead *bulkhead, struct waiter *waiter)
{
    if (bulkhead_has_place(bulkhead)) {
        bulkhead->active++;
        waiter->answer = ANSWER_GRANTED;
    } else {
        waiter_enqueue(&bulkhead->queue, waiter);
    }
}

void bulkhead_withdraw(struct bulkhead *bulkhead, struct waiter *waiter)
{
    if (waiter->answer == ANSWER_GRANTED) {
        bulkhead_release(bulkhead);
    } else {
        list_remove(&waiter->link);
    }
}

void bulkhead_release(struct bulkhead *bulkhead)
{
    bulkhead->active--;
    bulkhead_admit_waiters(bulkhead);
}

bool bulkhead_take_spare(struct bulkhead *bulkhead)
{
    int places = bulkhead->settings->max_concurrent;
    bool spare = places == AUTO || bulkhead->active == 0 ||
                 (bulkhead->spares < places / 2 && bulkhead->active < places - 1);
    bulkhead->active += spare;
    bulkhead->spares += spare;
    return spare;
}

void bulkhead_release_spare(struct bulkhead *bulkhead)
{
    bulkhead->spares--;
    bulkhead_release(bulkhead);
}
