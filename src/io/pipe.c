/* Opens pipes on demand and keeps the empty ones for a moment. */
#include "io/pipe.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

/* Together, half of what Linux lets an unprivileged user hold in pipes. */
enum {
    MAX_PIPES = 32,
    PIPE_BYTES = 1024 * 1024,
};

static void pipe_close(struct pipe_pool *pool, struct pipe *pipe)
{
    close(pipe->read_fd);
    close(pipe->write_fd);
    free(pipe);
    pool->open--;
}

static void close_spares(struct task *task)
{
    struct pipe_pool *pool = CONTAINER_OF(task, struct pipe_pool, task);
    LIST_EACH (node, &pool->spares) {
        pipe_close(pool, CONTAINER_OF(node, struct pipe, link));
    }
    list_init(&pool->spares);
}

void pipe_pool_init(struct pipe_pool *pool)
{
    task_init(&pool->task, close_spares);
    list_init(&pool->spares);
    pool->open = 0;
}

void pipe_pool_fini(struct pipe_pool *pool)
{
    close_spares(&pool->task);
    task_fini(&pool->task);
}

static struct pipe *pipe_open(struct pipe_pool *pool)
{
    int fds[2];
    struct pipe *pipe = malloc(sizeof *pipe);
    if (!pipe || pipe2(fds, O_NONBLOCK | O_CLOEXEC) != 0) {
        free(pipe);
        return NULL;
    }
    /* When the kernel refuses, the default size works too, in more calls. */
    fcntl(fds[0], F_SETPIPE_SZ, PIPE_BYTES);
    *pipe = (struct pipe){.read_fd = fds[0], .write_fd = fds[1]};
    pool->open++;
    return pipe;
}

struct pipe *pipe_take(struct pipe_pool *pool)
{
    if (list_is_empty(&pool->spares)) {
        return pool->open < MAX_PIPES ? pipe_open(pool) : NULL;
    }
    struct pipe *pipe = CONTAINER_OF(pool->spares.next, struct pipe, link);
    list_remove(&pipe->link);
    return pipe;
}

void pipe_give_back(struct pipe_pool *pool, struct pipe *pipe)
{
    if (pipe->bytes > 0) {
        pipe_close(pool, pipe);
        return;
    }
    list_insert_after(&pool->spares, &pipe->link);
    task_wake_at(&pool->task, loop_now_us() + SECOND_US);
}
