/* A c-ares channel, driven by the calling thread's loop. */
#pragma once

#include "config/config.h"

#include <ares.h>

struct resolver_channel;

/* No servers means resolv.conf. */
struct resolver_channel *resolver_channel_new(const struct address_list *servers,
                                              struct error *error);

/* Calls back each open question with ARES_EDESTRUCTION. */
void resolver_channel_free(struct resolver_channel *channel);

/* Asks /etc/hosts, then DNS for A and AAAA. May call back before it returns. */
void resolver_channel_ask(struct resolver_channel *channel, const char *host,
                          ares_addrinfo_callback on_answer, void *argument);
