/*
 * One event loop for each thread, and the tasks that it runs.
 *
 * A callback only records a fact and wakes a task. The task then looks at all that its object
 * waits for, so a wake-up too many is harmless, and only the task frees the object.
 */
#pragma once

#include "base/heap.h"
#include "base/list.h"
#include "base/rng.h"
#include "base/time.h"

#include <event2/event.h>
#include <event2/event_struct.h>
#include <time.h>

struct loop;

struct task {
    struct list link;
    void (*run)(struct task *task);
    struct heap_node timer; /* its key is when it is due, or NEVER_US */
};

/* Lets any thread wake a task. */
struct doorbell {
    struct list link;
    struct loop *loop;
    struct task *task;
    bool used; /* another thread has rung it, so its end needs the lock */
};

struct loop *loop_new(void);
void loop_free(struct loop *loop);

/* Makes it the calling thread's loop, on which every function below but doorbell_ring works. */
void loop_enter(struct loop *loop);

/* One turn, or iteration, of the loop: waits for events, and runs the tasks that they wake. */
void loop_turn(void);

struct event_base *loop_base(void);
struct rng *loop_rng(void);

/* Monotonic, and read once a turn. */
int64_t loop_now_us(void);

/* Since the epoch. */
int64_t loop_wall_us(void);

/* Reads that clock now, for where the loop's own is too coarse, or there is no loop. */
int64_t clock_read_us(clockid_t clock);

void task_init(struct task *task, void (*run)(struct task *task));
void task_fini(struct task *task);
void task_wake(struct task *task);

/* Runs it again on the next turn, so that a long job lets every other socket be heard. */
void task_yield(struct task *task);

/*
 * Runs the task at that time or earlier. A timer that is already set for sooner stays, so a task
 * checks its own deadlines each time it runs, and asks again. NEVER_US or later sets none.
 */
void task_wake_at(struct task *task, int64_t when_us);

void doorbell_init(struct doorbell *doorbell, struct task *task);

/* The caller has made sure, under whatever lock its ringers hold, that none can ring again. */
void doorbell_fini(struct doorbell *doorbell);
void doorbell_ring(struct doorbell *doorbell);
