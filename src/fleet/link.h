/*
 * A connection to Redis that runs one script. It resolves, connects, logs in and loads the script
 * without blocking. Any error breaks it for good, and its owner opens it anew.
 */
#pragma once

#include "dns/resolver.h"

#include <hiredis/async.h>

enum {
    COMMAND_MAX_ARGUMENTS = 9,
    LINK_CAUSE_SIZE = 160,
};

/* One run of the script. It and its strings must last until `on_reply`, which may free them. */
struct command {
    /* Is called once, with NULL if the link broke. Returns false if the reply is malformed. */
    bool (*on_reply)(struct command *command, const redisReply *reply);
    const char *key;
    const char *arguments[COMMAND_MAX_ARGUMENTS]; /* up to the first NULL */
};

enum link_state {
    LINK_CLOSED,
    LINK_RESOLVING,
    LINK_CONNECTING,
    LINK_GREETING,
    LINK_READY,
    LINK_BROKEN,
};

struct link {
    /* Set by the owner, before link_open. */
    const struct fleet_settings *settings;
    const char *script;
    struct resolver *resolver;
    struct task *owner; /* woken when link_poll has something to do */

    enum link_state state;
    char cause[LINK_CAUSE_SIZE]; /* why it broke; never holds the password */
    bool refused;                /* the cause is an error that the server sent */
    int pending;                 /* commands that await a reply */

    redisAsyncContext *redis;
    int64_t silent_since_us;
    struct lookup lookup;
    size_t next_address;
    char digest[41];
};

void link_open(struct link *link);

/* For the owner's task: moves on towards LINK_READY, and breaks a link that has gone silent. */
enum link_state link_poll(struct link *link);

/* On a link that is not ready, the command ends at once with no reply. */
void link_send(struct link *link, struct command *command);

/* Ends every command with no reply. It must not be called from `on_reply`. */
void link_close(struct link *link);
