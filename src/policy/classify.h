/* Reduces a request, and the end of an attempt, to the facts that policy decides on. */
#pragma once

#include "http/failure.h"
#include "http/head.h"
#include "policy/settings.h"

struct request_facts {
    int64_t timeout_us; /* from Retryd-Timeout-Ms; NEVER_US without one */
    bool listed_method; /* in retry.methods */
    bool write;
    bool conditional;
    bool keyed;     /* has an Idempotency-Key that counts, or will get one */
    bool needs_key; /* the caller must generate it */
    bool tunnel;    /* CONNECT or Upgrade, which is never hedged */
};

enum advice {
    ADVICE_NONE,
    ADVICE_RETRY,
    ADVICE_STOP,
};

struct result {
    enum failure failure; /* FAILURE_NONE when there is a status */
    int status;
    enum advice advice;
    bool sent;              /* a byte of the request may have left */
    bool stale;             /* a reused connection closed before any response byte, or said 408 */
    int64_t retry_after_us; /* 0 for none */
};

enum {
    RESULT_NAME_SIZE = 16
};

struct request_facts classify_request(const struct retry_settings *settings,
                                      const struct head *request);

/* `wall_us` is the time since the epoch, for a Retry-After date. */
struct result classify_response(const struct head *response, bool reused, int64_t wall_us);

/* What the upstream said of retrying holds for the request, even if that response is lost. */
void result_heed(struct result *result, const struct result *lost);

/* The member of an outcome_set that stands for it, or 0 for a failure that is never retried. */
int result_outcome(const struct result *result);

/* A response that is neither 5xx nor in `conditions`. */
bool result_is_success(const struct result *result, const struct retry_settings *settings);

/* Whether the request may be sent again however an attempt of it ended. */
bool request_is_repeatable(const struct request_facts *facts);

/* Whether hedging is on, and the request is of a kind that may have two attempts at once. */
bool request_is_hedgeable(const struct request_facts *facts, const struct hedge_settings *settings);

/* An outcome as `conditions` spells it: "reset", "503". Returns a constant or `space`. */
const char *outcome_name(int outcome, char space[RESULT_NAME_SIZE]);
