/* Bytes that pass both ways unread, after a CONNECT or a 101. */
#pragma once

#include "body/relay.h"

/* Moves what it can in both directions. False when the tunnel is over. */
bool tunnel_run(struct relay *up, struct relay *down, struct task *owner, int64_t idle_us);
