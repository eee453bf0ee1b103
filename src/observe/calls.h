/* What the counts learn from a call, while it waits and when it ends. The upstream is locked. */
#pragma once

#include "observe/tally.h"
#include "policy/retry.h"

/* A call's place in its upstream's list of those that wait for an answer. All zeros is none. */
struct awaited {
    struct list link;
    int64_t since_us; /* 0 while it is in no list */
    int64_t usual_us; /* the longest that its route has lately taken to answer */
};

void awaited_join(struct list *list, struct awaited *awaited, const struct retry *retry,
                  int64_t now_us);

static inline void awaited_leave(struct awaited *awaited)
{
    if (awaited->since_us != 0) {
        list_remove(&awaited->link);
        awaited->since_us = 0;
    }
}

/* To be called after each retry_next. A wait for the client's upload or in a hold is no silence. */
static inline void awaited_update(struct list *list, struct awaited *awaited,
                                  const struct retry *retry, int64_t now_us)
{
    if (retry->state == RETRY_STATE_DONE || retry->upload != UPLOAD_WHOLE || retry->hold != NULL) {
        awaited_leave(awaited);
    } else if (awaited->since_us == 0) {
        awaited_join(list, awaited, retry, now_us);
    }
}

/* The calls in a list that have waited for seconds, and far longer than their routes take. */
struct overdue {
    int count;
    int64_t longest_us;
};

struct overdue awaited_overdue(const struct list *list, int64_t now_us);

struct call_ending {
    enum request_outcome outcome;
    int64_t elapsed_us;   /* until its answer or, without one, its end */
    bool answered;        /* with the upstream's head */
    bool relayed;         /* and some of its body */
    int64_t left_us;      /* when the client's FIN came, or 0 */
    int64_t moved_us;     /* when a body of known length last moved; 0 for any other */
    enum failure failure; /* the latest that an attempt reported */
    const char *detail;   /* a constant phrase about that failure, or NULL */
};

/* Counts the request as its client saw it, and why it failed. It must come before retry_fini. */
void tally_call(struct tally *tally, const struct retry *retry, const struct call_ending *ending,
                int64_t now_us);
