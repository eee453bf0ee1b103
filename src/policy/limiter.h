/*
 * The concurrency limit that finds itself.
 *
 * An upstream that queues more than it can answer in time works only for clients that have gone.
 * The sign of it is a late attempt: one given up after an unusually long wait, while nothing
 * younger on its route was answered. A slow upstream whose clients wait, a long poll, and a client
 * that leaves while others are served show no such sign, and meet no limit.
 *
 * When nearly every attempt is late, a limit starts from the concurrency of healthy times. It grows
 * with each answer that comes well within the clients' patience, shrinks with each that does not,
 * and lifts once it has refused nothing for a while. It counts attempts only until their answer
 * begins, and leaves out the routes that are plainly not in the queue.
 */
#pragma once

#include "base/list.h"
#include "policy/baseline.h"
#include "policy/observer.h"
#include "policy/settings.h"

/* What the limiter knows of one route. */
struct route_load {
    struct baseline baseline;
    struct list awaiting; /* the tickets of its unanswered attempts, oldest first */
    int awaiting_count;
    float usual_concurrency;
    unsigned late_run; /* the latest run in which it had a late attempt */
};

/* An attempt's permit from the limiter, which it holds until it is answered. All zeros is none. */
struct limiter_ticket {
    struct list link;
    unsigned limited_in; /* the run whose limit it started under, or 0 */
    uint16_t company;    /* the route's other attempts at its start */
    bool issued;
    bool counted;
};

struct limiter {
    const struct limit_settings *settings; /* with a written limit, it only measures */
    struct observer *observer;
    struct route_load overall; /* its baseline stands in for a route that has none */
    double limit;              /* 0 while there is none */
    int in_flight;
    int reported;
    int64_t patience_us; /* how long late attempts had waited */
    int64_t refused_us;

    /* A run of late attempts, which goes on for as long as the limit that it may lead to. */
    unsigned run;
    int late_count, late_routes;
    int64_t late_us, longest_wait_us;
    int64_t weighed_us;       /* when it was last asked whether the run calls for a limit */
    double usual_concurrency; /* of the routes that have been late in it */
    bool hurried;             /* the limit has been rising fast, back toward that */
};

void route_load_init(struct route_load *route);
void limiter_init(struct limiter *limiter, const struct limit_settings *settings,
                  struct observer *observer);

/* In all that follows, `route` is NULL for traffic that is not told apart. */

/* The route's own or, until it has one, that of all routes. */
const struct baseline *limiter_baseline(const struct limiter *limiter,
                                        const struct route_load *route);

/* Whether an attempt may start. One that may not counts as refused. */
bool limiter_allows(struct limiter *limiter, struct route_load *route, int64_t now_us);

/* The ticket must not move until it has gone to one of the three endings below. */
void limiter_admit(struct limiter *limiter, struct route_load *route,
                   struct limiter_ticket *ticket);

/* An attempt that waits for its client's upload takes nothing from the upstream meanwhile. */
void limiter_pause(struct limiter *limiter, struct limiter_ticket *ticket, bool paused);

/* Each is harmless on a ticket that has ended. The first is for an answer that is a success. */
void limiter_on_answer(struct limiter *limiter, struct route_load *route,
                       struct limiter_ticket *ticket, int64_t started_us, int64_t now_us);
void limiter_on_given_up(struct limiter *limiter, struct route_load *route,
                         struct limiter_ticket *ticket, int64_t started_us, int64_t now_us);
void limiter_cancel(struct limiter *limiter, struct route_load *route,
                    struct limiter_ticket *ticket);

/* The limit at present, or 0 for none. */
int limiter_limit(struct limiter *limiter, int64_t now_us);
