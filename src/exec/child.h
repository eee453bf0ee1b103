/* The command that `retryd exec` runs, in the state in which it would have started by itself. */
#pragma once

#include "base/error.h"
#include "exec/witness.h"

#include <signal.h>
#include <sys/resource.h>

/* The exit statuses that env, timeout and the shell also use. */
enum {
    EXIT_NOT_EXECUTABLE = 126,
    EXIT_NOT_FOUND = 127,
};

struct child {
    pid_t pid;
    struct helper witness;
    bool stop_asked; /* a signal that stops a job has come, and no SIGCONT since */
    int stopped_by;  /* the signal, or 0 while it runs */

    /* What retryd was started with, and changes for itself. */
    sigset_t blocked;
    sigset_t ignored;
    struct rlimit descriptor_limit;
    int *descriptors;
    size_t descriptor_count;
};

/* Notes the state of the process, so it comes before anything is opened or any thread starts. */
bool child_init(struct child *child, struct error *error);
void child_fini(struct child *child);

/* The command is killed if the calling thread ends before it does. */
bool child_start(struct child *child, char **argv, char **environment, struct error *error);

/* Passes signals on until the command ends, and returns its wait status. Any thread may wait. */
int child_wait(struct child *child);

/* Returns the exit status in a wait status, or ends the process by the signal in it. */
int child_mirror_end(int status);
