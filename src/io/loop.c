/*
 * The thread's event loop: libevent for readiness, a heap of timers, and a queue of tasks to run.
 * libevent's own timers would add a hundred bytes to every connection and request, and several
 * readings of the clock to every turn.
 */
#include "io/loop.h"

#include <pthread.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <sys/random.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

struct loop {
    struct event_base *base;
    int64_t now_us; /* 0 until first asked for in this turn */
    struct list runnable;
    struct list yielded;
    struct rng rng;

    struct heap timers;
    int alarm_fd;
    struct event alarm_event;
    int64_t alarm_us; /* no later than the first of `timers` during a wait; may be NEVER_US */

    pthread_mutex_t bell_lock;
    struct list rung;
    int bell_fd;
    struct event bell_event;
};

static _Thread_local struct loop *current;

/* Kept apart, so that loop_now_us is small enough to be inlined everywhere. */
__attribute__((noinline)) int64_t clock_read_us(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_US + now.tv_nsec / 1000;
}

static void on_bell(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct loop *loop = context;
    eventfd_t count;
    eventfd_read(fd, &count);
    pthread_mutex_lock(&loop->bell_lock);
    LIST_EACH (node, &loop->rung) {
        list_remove(node);
        task_wake(CONTAINER_OF(node, struct doorbell, link)->task);
    }
    pthread_mutex_unlock(&loop->bell_lock);
}

static void on_alarm(evutil_socket_t fd, short events, void *context)
{
    (void)events;
    struct loop *loop = context;
    uint64_t count;
    if (read(fd, &count, sizeof count) > 0) {
        loop->alarm_us = NEVER_US;
    }
    for (struct heap_node *timer; (timer = loop->timers.least) && timer->key <= loop_now_us();) {
        heap_remove(timer);
        timer->key = NEVER_US;
        task_wake(CONTAINER_OF(timer, struct task, timer));
    }
}

/*
 * An alarm that is too early stays, since most timers are cancelled long before they are due. It
 * rings on a whole millisecond, so that timers close together share a turn.
 */
static void set_alarm(struct loop *loop)
{
    const struct heap_node *first = loop->timers.least;
    if (first && first->key < loop->alarm_us) {
        int64_t ms = time_max(first->key, 0) / MILLISECOND_US + 1;
        struct itimerspec when = {.it_value = {ms / 1000, ms % 1000 * 1000000}};
        timerfd_settime(loop->alarm_fd, TFD_TIMER_ABSTIME, &when, NULL);
        loop->alarm_us = first->key;
    }
}

static bool watch(struct loop *loop, struct event *event, int fd, event_callback_fn on_ready)
{
    event_assign(event, loop->base, fd, EV_READ | EV_PERSIST, on_ready, loop);
    return fd >= 0 && event_add(event, NULL) == 0;
}

static struct event_base *open_base(void)
{
    struct event_config *config = event_config_new();
    if (!config) {
        return NULL;
    }
    event_config_set_flag(config, EVENT_BASE_FLAG_NO_CACHE_TIME);
    struct event_base *base = event_base_new_with_config(config);
    event_config_free(config);
    return base;
}

struct loop *loop_new(void)
{
    struct loop *loop = calloc(1, sizeof *loop);
    if (!loop) {
        return NULL;
    }
    loop->base = open_base();
    if (!loop->base) {
        free(loop);
        return NULL;
    }
    list_init(&loop->runnable);
    list_init(&loop->yielded);
    list_init(&loop->rung);
    loop->alarm_us = NEVER_US;
    pthread_mutex_init(&loop->bell_lock, NULL);
    loop->alarm_fd = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC);
    loop->bell_fd = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
    bool has_alarm = watch(loop, &loop->alarm_event, loop->alarm_fd, on_alarm);
    bool has_bell = watch(loop, &loop->bell_event, loop->bell_fd, on_bell);
    if (!has_alarm || !has_bell || getrandom(&loop->rng, sizeof loop->rng, 0) < 0) {
        loop_free(loop);
        return NULL;
    }
    return loop;
}

void loop_free(struct loop *loop)
{
    if (!loop) {
        return;
    }
    event_del(&loop->alarm_event);
    close(loop->alarm_fd);
    event_del(&loop->bell_event);
    close(loop->bell_fd);
    event_base_free(loop->base);
    pthread_mutex_destroy(&loop->bell_lock);
    if (current == loop) {
        current = NULL;
    }
    free(loop);
}

void loop_enter(struct loop *loop)
{
    current = loop;
}

void loop_turn(void)
{
    struct loop *loop = current;
    LIST_EACH (node, &loop->yielded) {
        list_remove(node);
        list_append(&loop->runnable, node);
    }
    set_alarm(loop);
    loop->now_us = 0;
    event_base_loop(loop->base,
                    EVLOOP_ONCE | (list_is_empty(&loop->runnable) ? 0 : EVLOOP_NONBLOCK));
    while (!list_is_empty(&loop->runnable)) {
        struct task *task = CONTAINER_OF(loop->runnable.next, struct task, link);
        list_remove(&task->link);
        task->run(task);
    }
}

struct event_base *loop_base(void)
{
    return current->base;
}

struct rng *loop_rng(void)
{
    return &current->rng;
}

int64_t loop_now_us(void)
{
    if (current->now_us == 0) {
        current->now_us = clock_read_us(CLOCK_MONOTONIC);
    }
    return current->now_us;
}

int64_t loop_wall_us(void)
{
    return clock_read_us(CLOCK_REALTIME_COARSE);
}

void task_init(struct task *task, void (*run)(struct task *task))
{
    list_init(&task->link);
    task->run = run;
    task->timer.key = NEVER_US;
}

static void cancel_timer(struct task *task)
{
    if (task->timer.key != NEVER_US) {
        heap_remove(&task->timer);
        task->timer.key = NEVER_US;
    }
}

void task_fini(struct task *task)
{
    list_remove(&task->link);
    cancel_timer(task);
}

void task_wake(struct task *task)
{
    if (list_is_empty(&task->link)) {
        list_append(&current->runnable, &task->link);
    }
}

void task_yield(struct task *task)
{
    if (list_is_empty(&task->link)) {
        list_append(&current->yielded, &task->link);
    }
}

void task_wake_at(struct task *task, int64_t when_us)
{
    if (when_us < task->timer.key) {
        cancel_timer(task);
        task->timer.key = when_us;
        heap_insert(&current->timers, &task->timer);
    }
}

void doorbell_init(struct doorbell *doorbell, struct task *task)
{
    *doorbell = (struct doorbell){.loop = current, .task = task};
    list_init(&doorbell->link);
}

void doorbell_fini(struct doorbell *doorbell)
{
    if (doorbell->used) {
        pthread_mutex_lock(&doorbell->loop->bell_lock);
        list_remove(&doorbell->link);
        pthread_mutex_unlock(&doorbell->loop->bell_lock);
    }
}

void doorbell_ring(struct doorbell *doorbell)
{
    struct loop *loop = doorbell->loop;
    if (loop == current) {
        task_wake(doorbell->task);
        return;
    }
    pthread_mutex_lock(&loop->bell_lock);
    if (list_is_empty(&loop->rung)) {
        eventfd_write(loop->bell_fd, 1);
    }
    if (list_is_empty(&doorbell->link)) {
        list_append(&loop->rung, &doorbell->link);
    }
    doorbell->used = true;
    pthread_mutex_unlock(&loop->bell_lock);
}
