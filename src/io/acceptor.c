/* The accept loop. While descriptors are short, it leaves clients in the kernel's queue. */
#include "io/acceptor.h"

#include <errno.h>

enum {
    BATCH_ALONE = 64,
    BATCH_SHARED = 2,
    BATCH_FINAL = 4096,
};

#define PAUSE_US (20 * MILLISECOND_US)

/* Returns 0 or an errno. */
static int accept_one(struct acceptor *acceptor)
{
    struct address peer = {.length = sizeof peer.local};
    int fd = accept4(acceptor->fd, &peer.any, &peer.length, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0) {
        return errno == ECONNABORTED ? 0 : errno;
    }
    acceptor->on_client(acceptor, fd, &peer);
    return 0;
}

static void accept_up_to(struct acceptor *acceptor, int most)
{
    while (most > 0 && fd_budget_admits_connection(acceptor->budget) && accept_one(acceptor) == 0) {
        most--;
    }
}

/* The event is level-triggered, so it would spin if it stayed on while no client can be taken. */
static void pause_accepting(struct acceptor *acceptor)
{
    event_del(&acceptor->event);
    task_wake_at(&acceptor->task, loop_now_us() + PAUSE_US);
}

static void run(struct task *task)
{
    struct acceptor *acceptor = CONTAINER_OF(task, struct acceptor, task);
    if (!event_pending(&acceptor->event, EV_READ, NULL)) {
        if (event_add(&acceptor->event, NULL) != 0) {
            pause_accepting(acceptor);
        }
        return;
    }
    if (!fd_budget_admits_connection(acceptor->budget)) {
        fd_budget_note_crowd(acceptor->budget);
        pause_accepting(acceptor);
        return;
    }
    int code = accept_one(acceptor);
    if (code == 0) {
        accept_up_to(acceptor,
                     (acceptor->mode == ACCEPTOR_SHARED ? BATCH_SHARED : BATCH_ALONE) - 1);
    } else if (code != EAGAIN) {
        /* Something that the budget does not count has run out. */
        task_wake(acceptor->budget->relief);
        pause_accepting(acceptor);
    }
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    (void)fd;
    (void)events;
    task_wake(context);
}

void acceptor_init(struct acceptor *acceptor, int fd, enum acceptor_mode mode,
                   struct fd_budget *budget,
                   void (*on_client)(struct acceptor *, int, const struct address *))
{
    *acceptor = (struct acceptor){.budget = budget, .fd = fd, .mode = mode, .on_client = on_client};
    task_init(&acceptor->task, run);
    event_assign(&acceptor->event, loop_base(), fd, EV_READ | EV_PERSIST, on_readable,
                 &acceptor->task);
    task_wake(&acceptor->task);
}

void acceptor_fini(struct acceptor *acceptor)
{
    accept_up_to(acceptor, BATCH_FINAL);
    event_del(&acceptor->event);
    task_fini(&acceptor->task);
}
