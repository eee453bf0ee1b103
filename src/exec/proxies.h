/* The proxy variables: the inherited ones become retryd's parent, and the command's name retryd. */
#pragma once

#include "config/config.h"
#include "exec/variables.h"

/* Sets the parent, unless the file names one. False when memory is short. */
bool proxies_inherit(struct config *config, const struct variables *variables);

/* Points the command at the port on 127.0.0.1. The log has started. */
void proxies_announce(struct variables *variables, int port);
