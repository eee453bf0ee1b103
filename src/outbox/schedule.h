/*
 * When a delivery is tried, and how fast an endpoint is. No I/O and no clock.
 *
 * Each delivery has its own backoff. Each endpoint has a width, the number of tries that it may
 * have at once, which answers raise and failures lower. At a width of 0 it is down.
 */
#pragma once

#include "base/rng.h"
#include "policy/classify.h"
#include "store/schema.h"

enum {
    WIDTH_FIRST = 4,
    WIDTH_MOST = 64,
};

enum try_verdict {
    TRY_DELIVERED,
    TRY_REJECTED, /* the endpoint is up, and will not take this request */
    TRY_FAILED,   /* it is to be tried again */
    TRY_GONE,     /* a 410 */
    TRY_PUT_OFF,  /* retryd kept it back, so it was no try */
};

struct try_outcome {
    enum try_verdict verdict;
    int status;      /* 0 when there was no answer */
    bool limited;    /* the answer was a rate limit */
    int64_t wait_us; /* that it named, or for which it was put off */
};

/* How fast one endpoint may be tried, and what has been seen of its failures. */
struct pace {
    enum endpoint_state state;
    int width;
    int probes; /* failed ones, of deliveries that had not failed before */
    int64_t not_before_us;
    /* The first and the last of an unbroken run of failures, or 0. */
    int64_t failing_since_us, failed_us;
    int64_t failing_for_us; /* the length of that run, less the time that retryd was stopped */
    int64_t enabled_us;
};

/* Of a pending delivery. */
struct progress {
    int failures;
    int64_t queued_us;
    int64_t due_us;
    int64_t not_before_us;
};

/* What a decision needs of the clock and of chance. */
struct moment {
    int64_t now_us;
    int64_t started_us; /* of this process */
    struct rng *rng;
};

struct try_outcome schedule_judge(const struct result *result);

/* Takes in a try of a delivery that had failed `failures` times. It was a `probe`, or was not. */
void pace_on_try(struct pace *pace, const struct outbox_settings *settings,
                 const struct try_outcome *outcome, bool probe, int failures,
                 const struct moment *moment);

/*
 * Before pace_on_try, for a try that was put off. However many endpoints wait for a breaker or a
 * place, about a thousand a second ask again. `last_us` is when the last of them will.
 */
void pace_stagger(struct pace *pace, const struct outbox_settings *settings, int64_t *last_us,
                  int64_t now_us);

/* A fresh start, in which each delivery has all of give_up_after again. */
void pace_enable(struct pace *pace, int64_t now_us);

/* When one more try may start, beside `running` others of which the last began at `began_us`. */
int64_t pace_next_us(const struct pace *pace, const struct outbox_settings *settings, int running,
                     int64_t began_us);

/* Whether the next try should be of the newest delivery, in place of the one due for longest. */
bool pace_wants_newest(const struct pace *pace);

/* How long an endpoint with nothing pending is worth remembering. */
int64_t pace_memory_us(const struct pace *pace, const struct outbox_settings *settings);

/* After a try that was not put off, and pace_on_try. Returns the delivery's new state. */
enum delivery_state progress_on_try(struct progress *progress, const struct pace *pace,
                                    const struct outbox_settings *settings,
                                    const struct try_outcome *outcome, const struct moment *moment);

/*
 * When a delivery that is not being tried is to be given up, or when to ask again. NEVER_US when
 * only another try can decide.
 */
int64_t progress_expiry_us(const struct progress *progress, const struct pace *pace,
                           const struct outbox_settings *settings, const struct moment *moment);
