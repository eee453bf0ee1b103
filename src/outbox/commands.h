/* The daemon's side of `retryd outbox`. */
#pragma once

#include "io/command.h"

/*
 * A command_start. `outbox` is NULL in a daemon that has no store. A request has a "verb", and
 * perhaps an "operand": the state to list, a delivery's id or an endpoint's URL.
 */
struct output *outbox_command(void *outbox, const json_t *request, struct task *task,
                              struct error *error);
