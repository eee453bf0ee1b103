/* The daemon's side of `retryd tail`. */
#pragma once

#include "io/command.h"

/*
 * The first item is {"following": NAME}, or null there for a NULL `upstream`, which is all of them.
 * Each later one is a request as trace/tail.h shows it, or {"lost": COUNT}.
 */
struct output *follow_start(const char *upstream, struct task *task, struct error *error);
