/* Reduces a request, and the end of an attempt, to the facts that policy decides on. */
#pragma once

#include "http/failure.h"
#include "http/grpc.h"
#include "policy/settings.h"

enum url_choice {
    URL_ANY,
    URL_PREFERRED, /* the client has logged in on a connection to it */
    URL_ONLY,      /* a CONNECT names it */
};

struct request_facts {
    int64_t timeout_us; /* from Retryd-Timeout-Ms; NEVER_US without one */
    /* Hashes that tell traffic apart. With a `route` of 0, all of the upstream's is alike. */
    uint64_t route;
    uint64_t caller;
    uint64_t quota;     /* the caller and the route, whatever the method: what a 429 holds */
    uint8_t url;        /* with URL_PREFERRED or URL_ONLY, its place in the upstream's list */
    uint8_t url_choice; /* enum url_choice */
    uint8_t failure_rules[OUTCOME_TIMEOUT]; /* for each failure, 1 + its rule's index, or 0 */
    bool grpc;
    bool single_use : 1;    /* carries a proof that the upstream accepts only once */
    bool safe : 1;          /* any method may be repeated, even to another upstream */
    bool client_retry : 1;  /* the client says that this is a retry of its own */
    bool listed_method : 1; /* in retry.methods */
    bool write : 1;
    bool conditional : 1;
    bool keyed : 1;      /* has an Idempotency-Key that counts, or will get one */
    bool needs_key : 1;  /* the caller must generate it */
    bool tunnel : 1;     /* CONNECT or Upgrade, which is never hedged */
    bool enforced : 1;   /* see request_facts_enforce */
    bool background : 1; /* see request_facts_background */
};

enum advice {
    ADVICE_NONE,
    ADVICE_RETRY, /* the upstream did no work, so any method may be repeated */
    ADVICE_STOP,
};

struct result {
    enum failure failure : 8; /* FAILURE_NONE when there is a status */
    enum advice advice : 8;
    int status : 16;
    uint8_t grpc;            /* 1 + the gRPC status, which then is the outcome; otherwise 0 */
    bool moot : 1;           /* the caller gave up on it, so it says nothing of the upstream */
    bool sent : 1;           /* a byte of the request may have left */
    bool refused_stream : 1; /* the upstream never began on it, which takes `sent` back */
    bool stale : 1;          /* a reused connection closed before any response byte, or said 408 */
    bool shared : 1;         /* of a failed lookup or dial that another request has counted */
    bool ruled : 1;          /* a rule has named it, so it is no plain answer */
    bool ruled_final : 1;    /* that rule says stop */
    bool limited : 1;   /* that rule says that it did no work and names a wait, like a rate limit */
    bool elsewhere : 1; /* the wait is one replica's alone, and another can stand in */
    bool cut : 1;       /* it failed after the response's head had come */
    bool fault : 1;     /* an injected fault took the attempt's place, or delayed it */
    int64_t retry_after_us; /* 0 for none */
};

enum {
    RESULT_NAME_SIZE = 16
};

/* `route` stands for the configured route, and `path` is the request's, query included. */
struct request_facts classify_request(const struct retry_settings *settings,
                                      const struct head *request, uint64_t route, struct str path);

/*
 * For a request that is to run at most once. Whatever its method, key or retry.safe, it is sent
 * again only when the upstream has said that it did no work. It gets no hedge, and no fallback once
 * it was sent.
 */
void request_facts_enforce(struct request_facts *facts);

/*
 * For a request that no client waits for, and that its driver will repeat by itself. It gets one
 * attempt, and no hedge or fallback. It waits in no queue: where a live request would wait or be
 * refused, it fails with no attempt and with a delay. It meets only the upstream's own breaker,
 * which it can close but not open, and it starts no hold and no limit.
 */
void request_facts_background(struct request_facts *facts);

/* `wall_us` is the time since the epoch, for a Retry-After date. */
struct result classify_response(const struct head *response, bool reused, int64_t wall_us);

/*
 * Adds a gRPC call's status, which `fields` has: its trailers, or its only head. They may be NULL.
 * `timed` when the request has a deadline of its own.
 */
void result_add_grpc(struct result *result, const struct head *fields, bool timed,
                     const struct retry_settings *settings);

/* A rule outranks a response that asks for a retry, but not one that forbids it. */
void result_apply_rule(struct result *result, const struct rule *rule);

/* What the upstream said of retrying holds for the request, even if that response is lost. */
void result_heed(struct result *result, const struct result *lost);

/* The member of an outcome_set that stands for it, or 0 for a failure that is never retried. */
int result_outcome(const struct result *result);

/* A 429, or how others spell it: a 403 that names a wait, or RESOURCE_EXHAUSTED. */
static inline bool result_is_rate_limit(const struct result *result)
{
    return result->status == 429 || result->limited ||
           (result->status == 403 && result->retry_after_us > 0) ||
           result->grpc == 1 + GRPC_RESOURCE_EXHAUSTED;
}

/* The same, or a 4xx that did no work: the upstream is alive, and wants fewer requests. */
static inline bool result_is_throttling(const struct result *result)
{
    return result_is_rate_limit(result) ||
           (result->ruled && result->advice == ADVICE_RETRY && result->status / 100 == 4);
}

/* Whether the set has the result's outcome or its status. */
static inline bool result_is_in(const struct result *result, const struct outcome_set *set)
{
    int outcome = result_outcome(result);
    return outcome_set_has(set, outcome) ||
           (outcome != result->status && outcome_set_has(set, result->status));
}

/* A response that is neither 5xx, nor in `conditions`, nor retried by a rule. */
bool result_is_success(const struct result *result, const struct retry_settings *settings);

/* Whether the request may be sent again however an attempt of it ended. */
bool request_is_repeatable(const struct request_facts *facts);

/* Whether hedging is on, and the request is of a kind that may have two attempts at once. */
bool request_is_hedgeable(const struct request_facts *facts, const struct policy *policy);

/* An outcome as `conditions` spells it: "reset", "503". Returns a constant or `space`. */
const char *outcome_name(int outcome, char space[RESULT_NAME_SIZE]);
