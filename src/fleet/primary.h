/* The link to the primary. It logs in, checks the server's role, and runs the fleet's script. */
#pragma once

#include "fleet/link.h"

enum {
    SCRIPT_MAX_ARGUMENTS = 9
};

/* One run of the script. It and its strings must last until `on_reply`, which may free them. */
struct script_run {
    /* Is called once, with NULL if the link broke. Returns false if the reply makes no sense. */
    bool (*on_reply)(struct script_run *run, const redisReply *reply);
    const char *key;
    const char *arguments[SCRIPT_MAX_ARGUMENTS]; /* up to the first NULL */

    struct command command;
    struct primary *primary;
};

struct primary {
    const struct fleet_settings *settings; /* set by the owner */
    struct link link;                      /* which the owner polls and closes */
    struct command login, select, role, load;
    char digest[41]; /* of the script; empty until the greeting has ended */
};

void primary_open(struct primary *primary, const struct link_setup *setup,
                  const struct origin *server);

bool primary_is_ready(const struct primary *primary);

/* It must have become ready since it was last opened. An error in reply breaks the link. */
void primary_run(struct primary *primary, struct script_run *run);
