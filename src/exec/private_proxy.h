/* The private proxy: the daemon, set up to serve one command. It belongs to the main thread. */
#pragma once

#include "daemon/daemon.h"
#include "exec/scratch.h"
#include "exec/variables.h"
#include "intercept/authority.h"

struct private_proxy {
    struct config_source source;
    struct variables variables; /* the command's environment */
    struct scratch scratch;
    struct authority authority;
    struct daemon daemon;
};

/* Returns an exit status. private_proxy_fini must follow, even after a failure. */
int private_proxy_start(struct private_proxy *proxy, const struct config_source *source,
                        char **argv, struct doorbell *idle, struct error *error);
void private_proxy_fini(struct private_proxy *proxy);
