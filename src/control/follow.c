/* Turns a tail into an answer that never ends. */
#include "control/follow.h"

#include "trace/tail.h"

#include <stdlib.h>

struct follower {
    struct output output;
    struct tail *tail;
    json_t *greeting; /* until it is sent */
};

static enum output_step next(struct output *output, json_t **item, struct error *error)
{
    (void)error;
    struct follower *follower = CONTAINER_OF(output, struct follower, output);
    if (follower->greeting) {
        *item = follower->greeting;
        follower->greeting = NULL;
        return OUTPUT_ITEM;
    }
    uint64_t lost = tail_take_lost(follower->tail);
    *item = lost > 0 ? json_pack("{sI}", "lost", (json_int_t)lost) : tail_read(follower->tail);
    return *item || lost > 0 ? OUTPUT_ITEM : OUTPUT_WAIT;
}

static void end(struct output *output)
{
    struct follower *follower = CONTAINER_OF(output, struct follower, output);
    tail_close(follower->tail);
    json_decref(follower->greeting);
    free(follower);
}

struct output *follow_start(const char *upstream, struct task *task, struct error *error)
{
    error_set(error, "out of memory");
    struct follower *follower = malloc(sizeof *follower);
    if (!follower) {
        return NULL;
    }
    *follower = (struct follower){
        .output = {.next = next, .end = end, .endless = true},
        .tail = tail_open(upstream, task),
        .greeting = json_pack("{ss?}", "following", upstream),
    };
    if (!follower->tail || !follower->greeting) {
        end(&follower->output);
        return NULL;
    }
    return &follower->output;
}
