/* The hedge: one more attempt, beside a slow one. The slow one is in slot 0. */
#pragma once

#include "policy/turn.h"

/* How long the attempt that starts now may run alone; NEVER_US for as long as it likes. */
int64_t hedge_delay_us(const struct retry *retry);

/* Starts a hedge or waits, until `until_us` at the latest. */
enum step hedge_poll(struct retry *retry, struct turn *turn, int64_t until_us);
