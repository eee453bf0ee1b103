/* The accept loop, and what it does when descriptors run out. */
#include "io/acceptor.h"

#include "io/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

enum {
    BATCH_ALONE = 64,
    BATCH_SHARED = 2,
    BATCH_FINAL = 4096,
};

#define PAUSE_US (50 * MILLISECOND_US)

/* 0 or an errno. */
static int accept_one(struct acceptor *acceptor, bool exhausted)
{
    struct address peer = {.length = sizeof peer.local};
    int fd = accept4(acceptor->fd, &peer.any, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        return errno;
    }
    acceptor->on_client(acceptor, fd, &peer, exhausted);
    return 0;
}

static void reserve_spare(struct acceptor *acceptor)
{
    if (acceptor->spare_fd < 0) {
        acceptor->spare_fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
    }
}

static void release_spare(struct acceptor *acceptor)
{
    if (acceptor->spare_fd >= 0) {
        close(acceptor->spare_fd);
        acceptor->spare_fd = -1;
    }
}

/* Gives up the spare descriptor for a moment, so that the client is refused and does not hang. */
static int refuse_one(struct acceptor *acceptor)
{
    release_spare(acceptor);
    int code = accept_one(acceptor, true);
    reserve_spare(acceptor);
    return code;
}

/* False when a shortage keeps even a refusal from being sent. */
static bool accept_some(struct acceptor *acceptor, int most)
{
    int code = 0;
    for (int i = 0; i < most && (code == 0 || code == ECONNABORTED); i++) {
        code = accept_one(acceptor, false);
        if (socket_is_shortage(code)) {
            code = refuse_one(acceptor);
        }
    }
    return code == 0 || code == EAGAIN || code == ECONNABORTED;
}

static void pause_accepting(struct acceptor *acceptor)
{
    event_del(&acceptor->event);
    acceptor->paused_until_us = loop_now_us() + PAUSE_US;
    task_wake_at(&acceptor->task, acceptor->paused_until_us);
}

static void run(struct task *task)
{
    struct acceptor *acceptor = CONTAINER_OF(task, struct acceptor, task);
    if (loop_now_us() < acceptor->paused_until_us) {
        task_wake_at(task, acceptor->paused_until_us);
        return;
    }
    reserve_spare(acceptor);
    /* The event is level-triggered: left on through a lasting error, it would spin. */
    if (event_add(&acceptor->event, NULL) != 0 || !accept_some(acceptor, acceptor->batch)) {
        pause_accepting(acceptor);
    }
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    task_wake(context);
}

void acceptor_init(struct acceptor *acceptor, int fd, bool shared,
                   void (*on_client)(struct acceptor *, int, const struct address *, bool))
{
    *acceptor = (struct acceptor){
        .fd = fd,
        .spare_fd = -1,
        .batch = shared ? BATCH_SHARED : BATCH_ALONE,
        .on_client = on_client,
    };
    reserve_spare(acceptor);
    task_init(&acceptor->task, run);
    event_assign(&acceptor->event, loop_base(), fd, EV_READ | EV_PERSIST, on_readable,
                 &acceptor->task);
    task_wake(&acceptor->task);
}

void acceptor_fini(struct acceptor *acceptor)
{
    accept_some(acceptor, BATCH_FINAL);
    event_del(&acceptor->event);
    task_fini(&acceptor->task);
    release_spare(acceptor);
}
