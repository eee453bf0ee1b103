/* A c-ares channel, driven by the calling thread's loop. */
#pragma once

#include "config/config.h"

#include <ares.h>

enum {
    /* The loser of a race lingers until it times out, and c-ares has only 65,536 query ids. */
    RESOLVER_MAX_RACES = 1024
};

struct resolver_channel;

/* `answer` may be NULL, and lasts only for the call. */
typedef void answer_callback(void *argument, int status, const struct ares_addrinfo *answer);

/* No servers means resolv.conf. */
struct resolver_channel *resolver_channel_new(const struct address_list *servers,
                                              struct error *error);

/* Calls back each open question with ARES_EDESTRUCTION. */
void resolver_channel_free(struct resolver_channel *channel);

/*
 * Asks /etc/hosts, then DNS for A and AAAA, and settles for A if the pair is slow to come. Calls
 * back once, perhaps before it returns. `host` lasts until then.
 */
void resolver_channel_ask(struct resolver_channel *channel, const char *host,
                          answer_callback *on_answer, void *argument);
