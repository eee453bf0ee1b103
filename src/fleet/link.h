/*
 * A connection to a Redis server or a sentinel, plain or TLS. It dials, sends commands and matches
 * replies to them without blocking. Any error breaks it for good, and its owner opens it anew.
 */
#pragma once

#include "fleet/resp.h"
#include "upstream/dial.h"

enum {
    LINK_CAUSE_SIZE = 160
};

/* What all of a sidecar's links are made with. */
struct link_setup {
    struct resolver *resolver;
    struct tls_context *tls; /* NULL for none */
    struct task *owner;      /* woken when link_poll has something to do */
};

/* A command that awaits its reply. It must last until `on_reply`, which may free it. */
struct command {
    struct list node;
    /* Is called once, with NULL if the link closed. Returns false if the reply makes no sense. */
    bool (*on_reply)(struct command *command, const redisReply *reply);
};

enum link_state {
    LINK_CLOSED,
    LINK_DIALING,
    LINK_OPEN,
    LINK_BROKEN,
};

struct link_fault {
    char cause[LINK_CAUSE_SIZE]; /* never holds the password */
    bool refusal; /* the server was reached, and sent an error or could not agree on TLS */
};

/* All zeros is a closed link. */
struct link {
    enum link_state state;
    struct origin server;    /* the last one that was dialed */
    struct link_fault fault; /* why it broke */
    int pending;             /* commands that await a reply */

    struct task *owner;
    struct tls_context *tls;
    struct dial *dial;
    struct socket socket;
    struct buffer *output;
    struct resp_reader reader;
    struct list commands;
    int64_t deadline_us;
    bool answered; /* a reply has come on this connection */
};

/* Commands may be sent from then on, and leave once the connection is made. */
void link_open(struct link *link, const struct link_setup *setup, const struct origin *server);

/* For the owner's task: dials, writes, hands out replies, and breaks a link that is silent. */
enum link_state link_poll(struct link *link);

/* Copies `words`, which end with NULL. On a closed or broken link, the command ends at once. */
void link_send(struct link *link, struct command *command, const char **words);

/* Sends AUTH. `user` may be NULL. */
void link_log_in(struct link *link, struct command *command, const char *user,
                 const char *password);

/* Breaks the link for what the server has said. The first cause stands. */
void link_refuse(struct link *link, const char *cause);

/* Ends every command with no reply. It must not be called from `on_reply`. */
void link_close(struct link *link);

/*
 * Whether the log should tell of `fault`, when `logged` is what it last told of this outage, and
 * has an empty cause if nothing. If so, it updates `logged`.
 */
bool link_fault_is_news(struct link_fault *logged, const struct link_fault *fault);

/* How long to wait before the next dial. It counts one more failure. */
int64_t link_redial_delay_us(int *failures);
