/*
 * One circuit breaker: it leaves failing traffic alone, and probes it at growing intervals.
 *
 * A breaker may watch more traffic than is at fault. So while it is open it still passes a request
 * whose own kind has not been failing, as a scout. A scout that succeeds closes it, and a few that
 * fail show that the trouble is general. scope.h says which breakers a request meets.
 */
#pragma once

#include "base/rng.h"
#include "policy/settings.h"
#include "policy/window.h"

enum breaker_state {
    BREAKER_CLOSED,
    BREAKER_HALF_OPEN,
    BREAKER_OPEN,
};

/* What an operator has put in place of an upstream's breakers. */
enum breaker_force {
    FORCE_NONE,
    FORCE_OPEN,
    FORCE_CLOSED,
};

/* How the latest attempt of the same caller on the same route ended. */
enum precedent {
    PRECEDENT_NONE,
    PRECEDENT_SUCCESS,
    PRECEDENT_EXCEPTION, /* a success, though other traffic was failing when it began */
    PRECEDENT_FAILURE,
};

/* Why an attempt may start. */
enum breaker_pass {
    PASS_DENIED,
    PASS_RETRY,  /* closed; its failure does not count, so one bad request cannot open it */
    PASS_FIRST,  /* closed */
    PASS_PROBE,  /* half-open */
    PASS_SAMPLE, /* open, but a hundred requests have been refused since the last one */
    PASS_SCOUT,  /* not closed, but nothing is known against this kind of request */
};

/* An attempt's permit to start. It is good for one result, in the state that it was issued in. */
struct breaker_ticket {
    unsigned epoch : 26;
    enum breaker_pass pass : 3; /* PASS_DENIED once it is used up */
    enum precedent precedent : 2;
    bool awaited : 1; /* a first attempt that has had no result */
    uint32_t serial;
};

struct breaker {
    const struct breaker_settings *settings;
    enum breaker_state state;
    unsigned epoch : 26; /* changes with the state, which voids every ticket */
    int failure_run;
    int broken_run; /* the run that the latest success ended */
    int probes_started, probes_passed;
    int refusals;
    uint8_t failed_scouts[PRECEDENT_FAILURE]; /* by their precedent */
    int64_t open_us;                          /* the current pause, before jitter */
    int64_t probe_at_us;    /* when the pause ends or, half-open, when one more probe may start */
    int64_t forgiven_at_us; /* until then, a breaker that opens again keeps `open_us` */
    struct window window;

    uint32_t serial; /* rises with each first attempt and each failed probe, to date tickets */

    /* First attempts since it last had no failure on record. */
    uint32_t begun, unanswered;
    uint32_t younger; /* those that began after the youngest that has failed */

    /* Until `cuts_until_us`, the cuts of attempts up to this serial are one event. */
    uint32_t cut_serial;
    int64_t cuts_until_us;
};

/* What `open` and `max_open` come to. */
int64_t breaker_first_pause_us(const struct breaker_settings *settings);
int64_t breaker_longest_pause_us(const struct breaker_settings *settings);

void breaker_init(struct breaker *breaker, const struct breaker_settings *settings);

/* To be called when the settings have changed from `old`. */
void breaker_configure(struct breaker *breaker, const struct breaker_settings *old, int64_t now_us);

/* Closes it, and forgets what it has counted and every ticket. */
void breaker_reset(struct breaker *breaker);

/* Turns half-open once the pause is over. */
void breaker_advance(struct breaker *breaker, int64_t now_us);

/* Changes nothing. Only a request's `first` attempt can pass a breaker that is not closed. */
enum breaker_pass breaker_check(const struct breaker *breaker, bool first, enum precedent precedent,
                                int64_t now_us);

/* A new request was turned away. */
void breaker_on_refusal(struct breaker *breaker);

/* Right after a check that passed. The ticket goes to a result below, or to breaker_cancel. */
struct breaker_ticket breaker_admit(struct breaker *breaker, bool first, enum precedent precedent,
                                    int64_t now_us);

/*
 * `saves` takes back the failure of the request's first attempt. The ticket stays good for
 * breaker_on_cut, and for nothing else.
 */
void breaker_on_success(struct breaker *breaker, struct breaker_ticket *ticket, bool saves,
                        int64_t now_us);
void breaker_on_failure(struct breaker *breaker, struct breaker_ticket *ticket, int64_t now_us,
                        struct rng *rng);

/* The response that counted as a success did not arrive whole. */
void breaker_on_cut(struct breaker *breaker, struct breaker_ticket *ticket, int64_t now_us,
                    struct rng *rng);

/* The attempt says nothing about this traffic. Harmless on a ticket that is used up. */
void breaker_cancel(struct breaker *breaker, struct breaker_ticket *ticket);

/* The upstream cannot be reached, so no kind of request has better hopes than another. */
void breaker_bar_scouts(struct breaker *breaker);

/* Whether it is not closed, or either of the last two results that it counted was a failure. */
bool breaker_is_troubled(const struct breaker *breaker);

/* Failures so far that count toward opening it. */
int breaker_failures(const struct breaker *breaker);

/* That many of them have turned out to be the fault of a part of its traffic. */
void breaker_excuse(struct breaker *breaker, int failures);

/* Until an open breaker lets a probe through; otherwise 0. */
int64_t breaker_wait_us(const struct breaker *breaker, int64_t now_us);

const char *breaker_state_name(enum breaker_state state);

/* As `retryd breaker` spells it: "auto", "open" or "closed". */
const char *breaker_force_name(enum breaker_force force);
