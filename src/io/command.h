/*
 * What a command of the control socket implements. It stands below the socket, so that each command
 * can live beside the state that it reads.
 *
 * A request is one JSON object, and its answer is any number of JSON values, called items. The
 * socket pulls them one at a time, and only as fast as the client reads, so a long answer needs no
 * more memory than one page of it. All of this runs on the main thread, and none of it may block.
 */
#pragma once

#include "base/error.h"
#include "io/loop.h"

#include <jansson.h>

enum output_step {
    OUTPUT_ITEM,   /* `*item` is the next one, and is now the caller's; NULL is "out of memory" */
    OUTPUT_WAIT,   /* the command will wake the task when there is more */
    OUTPUT_DONE,   /* the answer is whole */
    OUTPUT_FAILED, /* `error` says why, to the person who typed the command */
};

/* A command embeds this in the state of one answer. */
struct output {
    /* It may be called again at any time after OUTPUT_WAIT, but not after the last two steps. */
    enum output_step (*next)(struct output *output, json_t **item, struct error *error);

    /*
     * Frees the answer. It comes exactly once, and perhaps early, when the client leaves or the
     * daemon stops. From then on the task must not be woken.
     */
    void (*end)(struct output *output);

    bool endless; /* it may wait for as long as it likes; any other gets 30 s for each item */
};

/*
 * Starts to answer `request`, which is borrowed and may hold anything. NULL, with the cause in
 * `error`, refuses it. Another thread wakes `task` through a doorbell of the command's own.
 */
typedef struct output *command_start(void *context, const json_t *request, struct task *task,
                                     struct error *error);
