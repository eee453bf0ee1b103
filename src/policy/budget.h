/*
 * The retry budget: a token bucket that successes and time fill, and retries and hedges drain.
 *
 * With `ratio: auto` a success earns generously, which hides a flaky upstream's failures. If the
 * bucket empties even so, retries are not helping, and a success earns little for a while.
 *
 * While it is shared with a fleet the real bucket is elsewhere. Requests then queue for tokens,
 * earnings pile up for the next order, and the local bucket is a reserve: this sidecar's share.
 */
#pragma once

#include "policy/observer.h"
#include "policy/settings.h"
#include "policy/waiter.h"

/* The longest that a request waits for the fleet before it turns to the reserve. */
#define BUDGET_PATIENCE_US (80 * MILLISECOND_US)

#define BUDGET_GENEROUS_RATIO 0.5
#define BUDGET_LEAN_RATIO 0.1

struct fleet_order {
    int wanted;    /* tokens for requests that wait and are in no earlier order */
    double earned; /* by successes and refunds since the last order */
    int64_t first_earned_us, last_earned_us;
};

struct budget {
    const struct budget_settings *settings;
    struct observer *observer;
    double tokens;
    double capacity;
    int64_t refilled_us;

    bool lean;
    int refusals; /* since the last lean period ended */
    int64_t lean_us, lean_until_us;

    bool shared;
    int fleet_size;      /* 1 without a fleet */
    int surplus;         /* tokens that came for requests that had stopped waiting */
    int borrowed;        /* from the reserve, by requests whose answer is late */
    int lent, owed;      /* after budget_lend: what the reserve held, and how much of it has gone */
    int queued, ordered; /* the waiters, and the tokens that have been asked for them */
    struct list queue;
    double earned;
    int64_t first_earned_us, last_earned_us;
    int64_t shared_since_us;
    int64_t ask_again_us; /* the fleet's bucket was empty a moment ago */
    double fleet_tokens;
    int64_t fleet_tokens_us;
};

void budget_init(struct budget *budget, const struct budget_settings *settings,
                 struct observer *observer, int64_t now_us);

/* The most that a success can earn, which is what the budget's bound is stated with. */
static inline double budget_highest_ratio(const struct budget_settings *settings)
{
    return settings->ratio == AUTO ? BUDGET_GENEROUS_RATIO : settings->ratio;
}

/* What a success earns at present. */
double budget_ratio(const struct budget *budget);

/* A retry or a hedge found no token. */
void budget_on_empty(struct budget *budget, int64_t now_us);

/* Adds what time has earned. Call it before the settings change, and budget_resize after. */
void budget_refill(struct budget *budget, int64_t now_us);
void budget_resize(struct budget *budget);

/* Counts at the time of the last refill. `paid`: the successful attempt had cost a token. */
void budget_on_success(struct budget *budget, bool paid);

/* ANSWER_PENDING has queued the waiter for the fleet; budget_collect or budget_withdraw follows. */
enum answer budget_ask(struct budget *budget, struct waiter *waiter, int64_t now_us);

/* Ends the wait. Without an answer from the fleet by now, the reserve decides. */
bool budget_collect(struct budget *budget, struct waiter *waiter, int64_t now_us);
void budget_withdraw(struct budget *budget, struct waiter *waiter);

/* While shared, an estimate of the fleet's bucket. */
double budget_tokens(struct budget *budget, int64_t now_us);

/*
 * Comes before a fallback from a bucket that will be there afterwards, as in a failover. The
 * reserve then stands in for this sidecar's share of what that bucket last held, and the first
 * order after the fallback takes from the bucket what was spent meanwhile.
 */
void budget_lend(struct budget *budget, int64_t now_us);

/*
 * Starts or goes on sharing among `fleet_size` sidecars. Unless `shared`, it falls back to the
 * reserve, which answers every waiter, and forgets the orders under way. A size of 0 is no fleet.
 */
void budget_set_fleet(struct budget *budget, bool shared, int fleet_size, int64_t now_us);

/* What there is to ask of the fleet and to pay into its bucket. Each is given out only once. */
struct fleet_order budget_take_order(struct budget *budget);

/* Gives `granted` tokens to the oldest waiters, and refuses the rest of that order's `wanted`. */
void budget_fill_order(struct budget *budget, int wanted, int granted, int64_t now_us);

/* What the fleet's bucket held at its last answer. */
void budget_note_fleet_tokens(struct budget *budget, double tokens, int64_t now_us);
