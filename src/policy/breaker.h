/* The circuit breaker: leaves a failing upstream alone, and probes it at growing intervals. */
#pragma once

#include "base/rng.h"
#include "policy/settings.h"
#include "policy/window.h"

enum breaker_state {
    BREAKER_CLOSED,
    BREAKER_HALF_OPEN,
    BREAKER_OPEN,
};

/* An attempt's leave to start. It is good for one result. */
struct breaker_ticket {
    unsigned epoch : 29;
    bool valid : 1;
    bool first : 1;   /* of its request; only those count */
    bool probing : 1; /* holds one of the places that a half-open breaker has */
};

struct breaker {
    const struct breaker_settings *settings;
    enum breaker_state state;
    unsigned epoch : 29; /* changes with the state, which voids every ticket */
    int failure_run;
    int probes_started, probes_passed;
    int64_t open_us;        /* the current pause, before jitter */
    int64_t probe_at_us;    /* while open */
    int64_t forgiven_at_us; /* until then, a breaker that opens again keeps `open_us` */
    struct window window;
};

void breaker_init(struct breaker *breaker, const struct breaker_settings *settings);

/* To be called when the settings have changed. */
void breaker_configure(struct breaker *breaker, int64_t now_us);

/* Turns half-open once the pause is over. */
void breaker_advance(struct breaker *breaker, int64_t now_us);

/* A first attempt may be a probe; any other needs a closed breaker. */
bool breaker_allows(struct breaker *breaker, bool first, int64_t now_us);

/* Right after breaker_allows. The ticket must go to breaker_record or breaker_cancel. */
struct breaker_ticket breaker_admit(struct breaker *breaker, bool first);
void breaker_record(struct breaker *breaker, struct breaker_ticket *ticket, bool success,
                    int64_t now_us, struct rng *rng);

/* The attempt says nothing about the upstream. Harmless on a ticket that is used up. */
void breaker_cancel(struct breaker *breaker, struct breaker_ticket *ticket);

/* Lets another probe start. The result of this one still counts. */
void breaker_make_way(struct breaker *breaker, struct breaker_ticket *ticket);

/* Until an open breaker lets a probe through; otherwise 0. */
int64_t breaker_wait_us(const struct breaker *breaker, int64_t now_us);

const char *breaker_state_name(enum breaker_state state);
