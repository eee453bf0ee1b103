/* Tells a signal that was sent to retryd's process group from one that was sent to retryd. */
#pragma once

#include "exec/helper.h"

#include <signal.h>

/* The calling thread has the signals blocked. False with errno set. */
bool witness_start(struct helper *witness);

/* Whether the rest of the group got this signal too. Ask once for each. */
bool witness_saw(const struct helper *witness, const siginfo_t *signal);
