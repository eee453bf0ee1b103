/* The stage in which bytes pass both ways unread, after a CONNECT or a 101. */
#pragma once

#include "proxy/exchange.h"

/* Tells the client, and records the request as ended. Always true. */
bool tunnel_open(struct exchange *exchange);

/* False when the tunnel is over. */
bool tunnel_run(struct exchange *exchange);
