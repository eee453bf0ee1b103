/* One try at a request, on one connection. It reports to the exchange's retry machine. */
#pragma once

#include "proxy/exchange.h"
#include "upstream/dial.h"

enum attempt_state {
    ATTEMPT_DIALING,
    ATTEMPT_ASKING,  /* sends the request, and reads the response's head */
    ATTEMPT_HOLDING, /* waits for all of a short response, so that a cut can be retried */
    ATTEMPT_ENDED,   /* has reported its result */
};

struct attempt {
    struct exchange *exchange;
    enum attempt_state state;
    int slot;
    int number;
    uint64_t dialed; /* one bit for each replica */
    struct endpoint *endpoint;
    struct dial *dial;
    struct connection *connection;
    struct cursor cursor;
    struct relay sending;
    enum flow flow;        /* of the request */
    struct head *response; /* NULL for a CONNECT */
    struct result result;
    int64_t hold_until_us;
    int64_t pool_idle_us; /* how long its connection may be kept; 0 until it has a response */
};

/* Carries out a RETRY_SEND. NULL when memory is short, which it has then reported. */
struct attempt *attempt_start(struct exchange *exchange, const struct retry_action *action);

/* Returns the connection to the pool, if it can serve again. Takes NULL. */
void attempt_free(struct attempt *attempt);

/* Does what can be done now. */
void attempt_advance(struct attempt *attempt);

/* Sends more of the request, as advancing does; for an upload that outlasts the response's head. */
enum flow attempt_send(struct attempt *attempt);

/* Whether it is sending the body, and has sent all that the client has. */
bool attempt_is_starved(const struct attempt *attempt);
