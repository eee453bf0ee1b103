/* The commands of the retryd program. Each returns its exit status. */
#pragma once

#include "cli/remote.h"
#include "config/config.h"

int command_run(const struct config_source *source);
int command_check(const struct config_source *source);
int command_explain(const struct config_source *source, const char *method, const char *url);
int command_schema(void);
int command_ca(int argc, char **argv);
int command_profile(const char *name);
int command_reload(const char *pid_text);

/* Returns the status of the command in `argv`, or ends the process by the signal that ended it. */
int command_exec(const struct config_source *source, bool quiet, char **argv);

/*
 * The daemon's side of `retryd reload`. The first takes the number that came with the SIGHUP, and
 * returns a socket or -1. The second closes that, and takes a NULL `cause` for success.
 */
int reload_reply_open(int number);
void reload_reply_send(int fd, const char *cause);

/* Without `source->admin`, asks the admin address of `source->file`, or the usual one. */
int command_status(const struct config_source *source, bool json);

/* `argv` holds the verb, such as "list", and its operands. `state` is that of --state, or NULL. */
int command_outbox(const struct remote *remote, const char *state, int argc, char **argv);

/* As they were typed. Each text is NULL when not given. */
struct order_flags {
    const char *span; /* --for */
    const char *share, *status, *delay;
    bool reset;
};

/* `name` is "breaker" or "fault". `argv` holds the upstream, and then a state or NULL. */
int command_order(const struct remote *remote, const char *name, const struct order_flags *flags,
                  char **argv);

/* A NULL `upstream` is all of them. */
int command_tail(const struct remote *remote, const char *upstream);
