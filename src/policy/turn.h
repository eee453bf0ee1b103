/* What the parts of the retry machine share. Nothing outside policy/ includes this. */
#pragma once

#include "policy/retry.h"

/* One call of retry_next. */
struct turn {
    int64_t now_us;
    struct rng *rng;
    struct retry_action action;
};

/* What a state's function says of the turn. */
enum step {
    STEP_AGAIN, /* the state has changed, and the machine runs on */
    STEP_ACT,   /* the turn's action is set */
};

/* NOLINTBEGIN(bugprone-macro-parentheses): `name` is being declared. */
#define EACH_SLOT(name, retry)                      \
    for (struct slot *name = &(retry)->first; name; \
         name = name == &(retry)->first ? (retry)->hedge : NULL)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline enum step turn_wait(struct turn *turn, int64_t until_us)
{
    turn->action.verb = RETRY_WAIT;
    turn->action.until_us = time_min(until_us, NEVER_US);
    return STEP_ACT;
}

/* The deadline stands still while the upload is starved. */
static inline int64_t retry_deadline_us(const struct retry *retry)
{
    return time_min(retry->upload == UPLOAD_STARVED ? NEVER_US : retry->deadline_us,
                    retry->call_ends_us);
}

/* When the call ends unanswered: at its deadline, or sooner if the client has left. */
static inline int64_t retry_expiry_us(const struct retry *retry)
{
    return time_min(retry_deadline_us(retry), retry->cutoff_us);
}

static inline bool retry_client_left(const struct retry *retry)
{
    return retry->cutoff_us != NEVER_US;
}

static inline bool retry_is_confined(const struct retry *retry)
{
    return retry->facts.url_choice == URL_ONLY && retry->replicas->url_count > 1;
}

/* A tunnel to one url of several must neither wait for the others nor hold them up. */
static inline struct reachability *retry_reachability(const struct retry *retry)
{
    return retry_is_confined(retry) ? &retry->replicas->urls[retry->facts.url].alone
                                    : &retry->protection->whole;
}
