/* What retryd tells a client when it has no upstream's response to give. */
#pragma once

#include "http/failure.h"
#include "policy/stop.h"
#include "stream/service.h"

/* Every phrase is a constant. A status of 0 means that there is no problem. */
struct problem {
    int status;
    enum stop stop;
    const char *error;  /* a proxy error type of RFC 9209 */
    const char *cause;  /* what happened */
    const char *advice; /* what to change; may be NULL */
};

struct problem problem_bad_request(const char *cause);
struct problem problem_denied(const char *cause, const char *advice);
struct problem problem_misdirected(void);
struct problem problem_overloaded(const char *cause, const char *advice);

/* The request's body has `failed`, as the client's stream says, or else it has stopped coming. */
struct problem problem_of_body(const struct stream *client, bool failed);

/* For requests that need the store. */
struct problem problem_unstored(const char *cause);
struct problem problem_key_reused(void);
struct problem problem_two_keys(void);

/* The upstream has named a wait that the request cannot sit out. */
struct problem problem_held(void);

/* `cause` may be NULL in these two. `fresh` when no wait has followed the last attempt. */
struct problem problem_of_refusal(enum refusal refusal, const char *cause);
struct problem problem_of_stop(enum stop stop, enum failure failure, const char *cause, bool fresh);
