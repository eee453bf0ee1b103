/* A c-ares channel, driven by the calling thread's loop. */
#pragma once

#include "config/config.h"

#include <ares.h>

enum {
    /* The loser of a race lingers until it times out, and c-ares has only 65,536 query ids. */
    RESOLVER_MAX_RACES = 1024
};

struct resolver_channel;

struct answer {
    int status;
    const struct ares_addrinfo *found; /* NULL unless it has an address */
    bool early;                        /* IPv4 alone, and the last answer is yet to come */
    bool doubtful;                     /* a query timed out, so one family may be missing */
};

/* `answer` lasts only for the call. */
typedef void answer_callback(void *argument, const struct answer *answer);

/* No servers means resolv.conf. */
struct resolver_channel *resolver_channel_new(const struct address_list *servers,
                                              struct error *error);

/* Calls back each open question with ARES_EDESTRUCTION. */
void resolver_channel_free(struct resolver_channel *channel);

/*
 * Asks /etc/hosts, then DNS for A and AAAA. Calls back with the last answer, perhaps before it
 * returns, and `host` lasts until then. If that is slow to come, an early answer may precede it.
 */
void resolver_channel_ask(struct resolver_channel *channel, const char *host,
                          answer_callback *on_answer, void *argument);
