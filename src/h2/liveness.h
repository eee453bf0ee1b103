/* When to PING a quiet peer, and when to give it up. No I/O. */
#pragma once

#include "base/time.h"

#include <stdbool.h>

struct h2_liveness {
    int64_t quiet_us;    /* how long a silence goes unquestioned */
    int64_t patience_us; /* how long a PING may go unanswered */
    bool rationed;       /* the peer may be a gRPC server, which hangs up on frequent PINGs */

    int64_t heard_us;  /* when the peer last gave a sign of life */
    int64_t needed_us; /* when the connection last went from no stream to one */
    int64_t pinged_us;
    int pings;     /* since the peer last sent part of a message */
    bool awaiting; /* nothing has come since the last PING */
    bool doubted;  /* nothing has come since a stream was given up unanswered */
};

enum h2_liveness_step {
    H2_WAIT,
    H2_PING,
    H2_GIVE_UP,
};

void h2_liveness_on_heard(struct h2_liveness *liveness, int64_t now_us);

/* A stream that was opened at `opened_us` has been given up before its answer began. */
void h2_liveness_on_abandoned(struct h2_liveness *liveness, int64_t opened_us, int64_t now_us);

/* Whether a new request had better take another connection. */
bool h2_liveness_is_suspect(const struct h2_liveness *liveness, int64_t now_us);

/* For a connection that has streams or is doubted. `until_us` gets the time to ask again. */
enum h2_liveness_step h2_liveness_next(struct h2_liveness *liveness, int64_t now_us,
                                       int64_t *until_us);
