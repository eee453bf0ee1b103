/* The bulkhead: a limit on attempts under way, a queue behind it, and a limit on all waiting. */
#pragma once

#include "policy/settings.h"
#include "policy/waiter.h"

struct bulkhead {
    const struct limit_settings *settings;
    int active;
    int spares;  /* those of the active that bulkhead_take_spare let in */
    int waiting; /* requests that wait for anything, not only those in `queue` */
    struct list queue;
};

void bulkhead_init(struct bulkhead *bulkhead, const struct limit_settings *settings);

/* Hands free places to the oldest waiters, which is why a free place means an empty queue. */
void bulkhead_admit_waiters(struct bulkhead *bulkhead);

/* With `auto` there is always a place, and limiter.h does the limiting. */
static inline bool bulkhead_has_place(const struct bulkhead *bulkhead)
{
    int places = bulkhead->settings->max_concurrent;
    return places == AUTO || bulkhead->active < places;
}

/* ANSWER_GRANTED, at once or later, means that the waiter holds a place. */
void bulkhead_ask(struct bulkhead *bulkhead, struct waiter *waiter);

/* Undoes bulkhead_ask, whether it was answered or not. */
void bulkhead_withdraw(struct bulkhead *bulkhead, struct waiter *waiter);
void bulkhead_release(struct bulkhead *bulkhead);

/* Takes a place for work that can wait, which may fill half of them, and the last only if idle. */
bool bulkhead_take_spare(struct bulkhead *bulkhead);
void bulkhead_release_spare(struct bulkhead *bulkhead);
