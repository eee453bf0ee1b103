/*
 * The kernel does not say whether a signal was sent to a process or to its group. So an idle
 * process sits in the group with its signals blocked: what is pending there went to the group.
 */
#include "exec/witness.h"

#include <poll.h>
#include <sys/socket.h>

enum {
    SILENCE_MS = 100
};

/* A supervisor may signal a job's processes one by one, and reach retryd first. */
static const struct timespec patience = {.tv_nsec = 10L * 1000 * 1000};

static bool take_pending(const siginfo_t *wanted)
{
    sigset_t one;
    siginfo_t own;
    sigemptyset(&one);
    sigaddset(&one, wanted->si_signo);
    return sigtimedwait(&one, &own, &patience) > 0 && own.si_pid == wanted->si_pid;
}

static void answer(int fd, const void *unused)
{
    (void)unused;
    siginfo_t wanted;
    while (recv(fd, &wanted, sizeof wanted, 0) == sizeof wanted) {
        bool seen = take_pending(&wanted);
        send(fd, &seen, sizeof seen, MSG_NOSIGNAL);
    }
}

bool witness_start(struct helper *witness)
{
    return helper_start(witness, answer, NULL);
}

bool witness_saw(const struct helper *witness, const siginfo_t *signal)
{
    if (send(witness->fd, signal, sizeof *signal, MSG_NOSIGNAL) < 0) {
        return false;
    }
    /* It is silent if SIGSTOP went to the group, and SIGCONT to retryd alone. */
    while (poll(&(struct pollfd){.fd = witness->fd, .events = POLLIN}, 1, SILENCE_MS) == 0) {
        kill(witness->pid, SIGCONT);
    }
    bool seen = false;
    return recv(witness->fd, &seen, sizeof seen, 0) > 0 && seen;
}
