/*
 * Starts the command and stands in for it: whoever signals, stops or waits for retryd sees what
 * they would have seen of the command.
 *
 * The command stays in retryd's process group, so that the terminal and the rest of a pipeline
 * treat it as usual. retryd blocks every signal, and passes on those that reached it alone.
 */
#include "exec/child.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

/* All but the signals of retryd's own faults. */
static sigset_t relayed_signals(void)
{
    sigset_t set;
    sigfillset(&set);
    sigdelset(&set, SIGSEGV);
    sigdelset(&set, SIGBUS);
    sigdelset(&set, SIGFPE);
    sigdelset(&set, SIGILL);
    return set;
}

static void take_over_signals(struct child *child)
{
    sigset_t relayed = relayed_signals();
    pthread_sigmask(SIG_BLOCK, &relayed, &child->blocked);
    sigemptyset(&child->ignored);
    for (int number = 1; number < NSIG; number++) {
        struct sigaction action;
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN) {
            sigaddset(&child->ignored, number);
        }
    }
    /* While it is ignored, the kernel throws a child's exit status away. */
    signal(SIGCHLD, SIG_DFL);
}

static bool note_descriptors(struct child *child)
{
    struct dirent **entries = NULL;
    int count = scandir("/proc/self/fd", &entries, NULL, NULL);
    child->descriptors = count > 0 ? calloc((size_t)count, sizeof(int)) : NULL;
    for (int i = 0; i < count; i++) {
        int fd = (int)strtol(entries[i]->d_name, NULL, 10);
        if (child->descriptors && fd > STDERR_FILENO && fcntl(fd, F_GETFD) == 0) {
            child->descriptors[child->descriptor_count++] = fd;
        }
        free(entries[i]);
    }
    free(entries);
    return child->descriptors != NULL;
}

/* A socket must not take the number of a closed stream. The command still finds it closed. */
static void fill_closed_streams(void)
{
    int fd = 0;
    do {
        fd = open("/dev/null", O_RDWR | O_CLOEXEC);
    } while (fd >= 0 && fd <= STDERR_FILENO);
    close(fd);
}

bool child_init(struct child *child, struct error *error)
{
    *child = (struct child){0};
    take_over_signals(child);
    getrlimit(RLIMIT_NOFILE, &child->descriptor_limit);
    fill_closed_streams();
    return note_descriptors(child) ||
           error_set(error, "cannot read /proc/self/fd: %s", strerror(errno));
}

void child_fini(struct child *child)
{
    helper_stop(&child->witness);
    free(child->descriptors);
}

/* The other end of a pipe sees it close when the command closes it, and not when retryd exits. */
static void let_go_of_descriptors(const struct child *child)
{
    close(STDIN_FILENO);
    close(STDOUT_FILENO);
    fill_closed_streams();
    for (size_t i = 0; i < child->descriptor_count; i++) {
        close(child->descriptors[i]);
    }
}

static void restore_state(const struct child *child)
{
    setrlimit(RLIMIT_NOFILE, &child->descriptor_limit);
    for (int number = 1; number < NSIG; number++) {
        signal(number, sigismember(&child->ignored, number) ? SIG_IGN : SIG_DFL);
    }
    pthread_sigmask(SIG_SETMASK, &child->blocked, NULL);
}

static _Noreturn void become_command(const struct child *child, const int gate[2], char **argv,
                                     char **environment)
{
    char go = 0;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    close(gate[1]);
    if (read(gate[0], &go, 1) != 1) {
        _exit(EXIT_RUNTIME);
    }
    restore_state(child);
    execvpe(argv[0], argv, environment);
    int code = errno;
    dprintf(STDERR_FILENO, "retryd: cannot run '%s': %s\n", argv[0], strerror(code));
    _exit(code == ENOENT ? EXIT_NOT_FOUND : EXIT_NOT_EXECUTABLE);
}

/*
 * The witness starts after the command's process, so that it knows of no signal that the command
 * missed. The gate keeps the command from running until then.
 */
bool child_start(struct child *child, char **argv, char **environment, struct error *error)
{
    int gate[2];
    if (pipe2(gate, O_CLOEXEC) != 0) {
        return error_set(error, "cannot start the command: %s", strerror(errno));
    }
    child->pid = fork();
    if (child->pid == 0) {
        become_command(child, gate, argv, environment);
    }
    bool started =
        (child->pid > 0 && witness_start(&child->witness) && write(gate[1], "", 1) == 1) ||
        error_set(error, "cannot start the command: %s", strerror(errno));
    close(gate[0]);
    close(gate[1]);
    let_go_of_descriptors(child);
    return started;
}

static void pass_on(struct child *child, const siginfo_t *signal)
{
    int number = signal->si_signo;
    if (number == SIGTSTP || number == SIGTTIN || number == SIGTTOU || number == SIGCONT) {
        child->stop_asked = number != SIGCONT;
    }
    /* A shell, for one, moves to a process group of its own. */
    if (!witness_saw(&child->witness, signal) || getpgid(child->pid) != getpgrp()) {
        kill(child->pid, number);
    }
}

/* Lets a signal have its default effect on the whole process. */
static void succumb(int number)
{
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &one, NULL);
    pthread_sigmask(SIG_BLOCK, &one, NULL);
}

/* The command's group is in the foreground, and a shell with job control has started retryd. */
static bool is_foreground_job(const struct child *child, int terminal)
{
    pid_t group = tcgetpgrp(terminal);
    return group > 0 && group == getpgid(child->pid) && getpgrp() != getsid(0);
}

/*
 * The shell sees only retryd, which must therefore stop when the job does. Away from a terminal, a
 * SIGSTOP out of the blue is not job control: its sender will continue the command alone.
 */
static void mirror_stop(struct child *child)
{
    sigset_t pending;
    sigpending(&pending);
    if (child->stopped_by == 0 || sigismember(&pending, SIGCONT)) {
        return;
    }
    int terminal = open("/dev/tty", O_RDONLY | O_CLOEXEC);
    bool in_foreground = is_foreground_job(child, terminal);
    if (child->stopped_by != SIGSTOP || child->stop_asked || in_foreground) {
        succumb(child->stopped_by);
        child->stopped_by = 0;
    }
    /* `fg` gives the terminal to retryd's group, which the command may have left. */
    if (in_foreground && tcgetpgrp(terminal) == getpgrp()) {
        tcsetpgrp(terminal, getpgid(child->pid));
    }
    if (terminal >= 0) {
        close(terminal);
    }
}

/* Takes the news of every child: as the first process of a container, retryd inherits orphans. */
static bool has_ended(struct child *child, int *status)
{
    for (pid_t pid = 0; (pid = waitpid(-1, status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
        if (pid != child->pid) {
            continue;
        }
        if (WIFEXITED(*status) || WIFSIGNALED(*status)) {
            return true;
        }
        child->stopped_by = WIFSTOPPED(*status) ? WSTOPSIG(*status) : 0;
    }
    return false;
}

int child_wait(struct child *child)
{
    sigset_t relayed = relayed_signals();
    int status = 0;
    while (!has_ended(child, &status)) {
        mirror_stop(child);
        siginfo_t signal;
        if (sigwaitinfo(&relayed, &signal) > 0 && signal.si_signo != SIGCHLD) {
            pass_on(child, &signal);
        }
    }
    return status;
}

int child_mirror_end(int status)
{
    if (WIFEXITED(status)) {
        return WEXITSTATUS(status);
    }
    succumb(WTERMSIG(status));
    /* The first process of a container cannot be ended by a signal of its own. */
    return 128 + WTERMSIG(status);
}
