/* Kernel pipes, through which splice moves a body between sockets without copying it. */
#pragma once

#include "io/loop.h"

struct pipe {
    struct list link;
    int read_fd, write_fd;
    size_t bytes;
};

/* One worker's pipes. Spare ones are closed after a second, so an idle worker holds none. */
struct pipe_pool {
    struct task task;
    struct list spares;
    int open;
};

void pipe_pool_init(struct pipe_pool *pool);
void pipe_pool_fini(struct pipe_pool *pool);

/* NULL when none is to be had; the caller then copies. */
struct pipe *pipe_take(struct pipe_pool *pool);
void pipe_give_back(struct pipe_pool *pool, struct pipe *pipe);
