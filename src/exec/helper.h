/* A small process that does one job for retryd, and ends when retryd does. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* All zeros is one that has not started. */
struct helper {
    pid_t pid;
    int fd; /* a socket that leads to it */
};

/*
 * `run` holds no descriptor but the other end of the socket, and returns once that has closed.
 * False with errno set.
 */
bool helper_start(struct helper *helper, void (*run)(int fd, const void *context),
                  const void *context);

/* Waits for it to end. */
void helper_stop(struct helper *helper);
