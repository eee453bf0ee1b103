/* One try at a request, on one stream. It reports what happens to the retry machine. */
#pragma once

#include "body/relay.h"
#include "call/fault.h"
#include "call/screening.h"

enum attempt_state {
    ATTEMPT_CONNECTING,
    ATTEMPT_ASKING,    /* sends the request, and reads the response's head */
    ATTEMPT_SCREENING, /* has the head, and waits for some of the body */
    ATTEMPT_ENDED,     /* has reported its result */
};

struct attempt {
    struct call_state *call;
    enum attempt_state state;
    int slot;
    int number;
    unsigned url;
    struct fault *fault; /* NULL unless one was injected */
    struct lease lease;
    struct cursor cursor;
    struct relay sending;
    enum relay_status send_status; /* the latest from draining `sending` */
    struct screening screening;    /* has no response for a CONNECT */
    int64_t pool_idle_us;          /* how long its connection may be kept */
};

/*
 * Carries out a RETRY_SEND, on any connection but `avoid`. NULL when memory is short, which it has
 * then reported.
 */
struct attempt *attempt_start(struct call_state *call, const struct retry_action *action,
                              uint64_t avoid);

/* Hands its stream back. Takes NULL. */
void attempt_free(struct attempt *attempt);

/* Does what can be done now. */
void attempt_advance(struct attempt *attempt);

/* Sends more of the request, as advancing does; for an upload that outlasts the response's head. */
enum relay_status attempt_send(struct attempt *attempt);

/* Whether it is sending the body, and has sent all that the client has. */
bool attempt_is_starved(const struct attempt *attempt);
