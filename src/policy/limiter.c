/* When the limit starts, how it moves, and when it lifts. */
#include "policy/limiter.h"

#include <math.h>
#include <sys/param.h>

enum {
    FEWEST_LATE = 5,
    /* Once this many routes are late, a silent one is taken to share their queue. */
    MANY_ROUTES = 3,
    /* With no answer in this many times the clients' patience, a queue is not the cause. */
    FRUITLESS_WAITS = 3,
    /* One client that is served, or still waits, outweighs this many that gave up. */
    LATE_PER_PATIENT = 20,
};

void route_load_init(struct route_load *route)
{
    *route = (struct route_load){0};
    list_init(&route->awaiting);
}

void limiter_init(struct limiter *limiter, const struct limit_settings *settings,
                  struct observer *observer)
{
    *limiter = (struct limiter){.settings = settings, .observer = observer, .run = 1};
    route_load_init(&limiter->overall);
}

static struct route_load *or_overall(struct limiter *limiter, struct route_load *route)
{
    return route != NULL ? route : &limiter->overall;
}

const struct baseline *limiter_baseline(const struct limiter *limiter,
                                        const struct route_load *route)
{
    bool known = route != NULL && baseline_is_known(&route->baseline);
    return known ? &route->baseline : &limiter->overall.baseline;
}

/* It moves with every answer, so the observer hears only when it has halved or doubled. */
static void set_limit(struct limiter *limiter, double limit)
{
    limiter->limit = limit;
    int whole = (int)limit;
    if (whole >= 2 * limiter->reported + 8 || 2 * whole + 8 <= limiter->reported ||
        (whole == 0) != (limiter->reported == 0)) {
        limiter->reported = whole;
        observer_tell(limiter->observer, (struct change){CHANGE_LIMIT, .limit = whole});
    }
}

static void end_run(struct limiter *limiter)
{
    limiter->run++;
    limiter->late_count = limiter->late_routes = limiter->in_flight = 0;
    limiter->usual_concurrency = 0;
    limiter->hurried = false;
    set_limit(limiter, 0);
}

/* A client that was refused stays away for a second, which must not pass for calm. */
int limiter_limit(struct limiter *limiter, int64_t now_us)
{
    bool calm = now_us > limiter->refused_us + limiter->patience_us + 2 * SECOND_US;
    if (limiter->limit > 0 && (calm || limiter->settings->max_concurrent != AUTO)) {
        end_run(limiter);
    }
    return (int)limiter->limit;
}

/* Whether it has had a late attempt in this run, or an answer to one that would have queued. */
static bool is_tested(const struct limiter *limiter, const struct route_load *route)
{
    return route->late_run == limiter->run ||
           route->baseline.newest_start_us >= limiter->weighed_us - limiter->patience_us / 2;
}

/* The queue that the limit aims for: a third of the way from the usual latency to the patience. */
static int64_t aim_us(const struct limiter *limiter, const struct baseline *baseline)
{
    return (limiter->patience_us - baseline->usual_us) / 3;
}

/* A route is outside the queue if the trouble has hardly slowed it, or it always was slow. */
static bool is_subject(const struct limiter *limiter, const struct route_load *route)
{
    const struct baseline *baseline = &route->baseline;
    if (baseline->usual_us > limiter->patience_us * 2 / 3) {
        return false;
    }
    if (!is_tested(limiter, route)) {
        return limiter->late_routes >= MANY_ROUTES;
    }
    return route->late_run == limiter->run ||
           baseline->recent_us > baseline->usual_us + aim_us(limiter, baseline) / 2;
}

bool limiter_allows(struct limiter *limiter, struct route_load *route, int64_t now_us)
{
    int limit = limiter_limit(limiter, now_us);
    route = or_overall(limiter, route);
    if (limit == 0 || !is_subject(limiter, route)) {
        return true;
    }
    /* A rare route, such as a health check, must get in to show that it is outside the queue. */
    if (limiter->in_flight < limit + (is_tested(limiter, route) ? 0 : 1 + limit / 4)) {
        return true;
    }
    limiter->refused_us = now_us;
    return false;
}

static bool is_limited(const struct limiter *limiter, const struct limiter_ticket *ticket)
{
    return ticket->limited_in == limiter->run;
}

void limiter_pause(struct limiter *limiter, struct limiter_ticket *ticket, bool paused)
{
    if (ticket->issued && is_limited(limiter, ticket) && ticket->counted == paused) {
        ticket->counted = !paused;
        limiter->in_flight += paused ? -1 : 1;
    }
}

void limiter_admit(struct limiter *limiter, struct route_load *route, struct limiter_ticket *ticket)
{
    route = or_overall(limiter, route);
    *ticket = (struct limiter_ticket){
        .limited_in = limiter->limit > 0 && is_subject(limiter, route) ? limiter->run : 0,
        .company = (uint16_t)MIN(route->awaiting_count, UINT16_MAX),
        .issued = true,
    };
    list_append(&route->awaiting, &ticket->link);
    route->awaiting_count++;
    limiter_pause(limiter, ticket, false);
}

void limiter_cancel(struct limiter *limiter, struct route_load *route,
                    struct limiter_ticket *ticket)
{
    if (ticket->issued) {
        limiter_pause(limiter, ticket, true);
        list_remove(&ticket->link);
        or_overall(limiter, route)->awaiting_count--;
        ticket->issued = false;
    }
}

static double healthy_limit(const struct limiter *limiter)
{
    return limiter->usual_concurrency * 1.25 + 2;
}

/* A limit that is not being reached says nothing, so it shrinks from what is in flight. */
static void shrink(struct limiter *limiter, double step)
{
    if (limiter->hurried) {
        /* The way back led to a queue, so capacity is no longer what it was. */
        limiter->usual_concurrency = 0;
    }
    set_limit(limiter, fmax(fmin(limiter->limit, limiter->in_flight + 2) - step, 1));
}

static void follow_answer(struct limiter *limiter, struct route_load *route, int64_t elapsed_us,
                          int64_t now_us)
{
    double target_us = (double)(route->baseline.usual_us + aim_us(limiter, &route->baseline));
    double headroom = 1 - (double)elapsed_us / target_us;
    bool queue_was_gone = now_us - elapsed_us > limiter->weighed_us + elapsed_us;
    if (elapsed_us > limiter->longest_wait_us && queue_was_gone && limiter->in_flight <= 2) {
        /* It is this slow with no queue of ours, so refusing requests will not speed it up. */
        baseline_reset(&route->baseline, elapsed_us, now_us);
    } else if (headroom < 0) {
        shrink(limiter, fmin(-headroom, 0.5));
    } else if (now_us < limiter->refused_us + target_us) {
        /* After a stall, the limit should soon be back where it was. */
        bool hurry = baseline_is_prompt(&route->baseline, elapsed_us) &&
                     limiter->limit < healthy_limit(limiter);
        limiter->hurried |= hurry;
        set_limit(limiter, limiter->limit + (hurry ? 2 : headroom));
    }
}

void limiter_on_answer(struct limiter *limiter, struct route_load *route,
                       struct limiter_ticket *ticket, int64_t started_us, int64_t now_us)
{
    if (!ticket->issued) {
        return;
    }
    limiter_cancel(limiter, route, ticket);
    if (route != NULL) {
        baseline_record(&limiter->overall.baseline, started_us, now_us);
    }
    route = or_overall(limiter, route);
    baseline_record(&route->baseline, started_us, now_us);
    bool prompt = baseline_is_prompt(&route->baseline, now_us - started_us);
    if (prompt && limiter->limit == 0) {
        route->usual_concurrency += ((float)ticket->company - route->usual_concurrency) / 8;
    }
    if (is_limited(limiter, ticket)) {
        follow_answer(limiter, route, now_us - started_us, now_us);
    } else if (limiter->limit == 0 && route->late_run == limiter->run) {
        limiter->late_count = MAX(limiter->late_count - LATE_PER_PATIENT, 0);
    }
}

/* Whether the wait was long, and nothing that began in its later half has been answered. */
static bool was_late(const struct baseline *baseline, int64_t started_us, int64_t now_us)
{
    int64_t waited_us = now_us - started_us;
    return baseline_is_known(baseline) && !baseline_is_prompt(baseline, waited_us) &&
           baseline->newest_start_us < started_us + (waited_us - baseline->usual_us) / 2;
}

/* Whether enough of the route's clients have waited longer than this one, and still do. */
static bool others_are_patient(const struct route_load *route, const struct limiter_ticket *ticket,
                               int late_count)
{
    int older = 0;
    for (const struct list *node = ticket->link.prev; node != &route->awaiting; node = node->prev) {
        if (++older > late_count / LATE_PER_PATIENT) {
            return true;
        }
    }
    return false;
}

static void extend_run(struct limiter *limiter, struct route_load *route, int64_t waited_us,
                       int64_t now_us)
{
    if (limiter->limit == 0 &&
        (limiter->late_count == 0 || now_us > limiter->late_us + limiter->patience_us)) {
        end_run(limiter);
        limiter->weighed_us = now_us;
        limiter->patience_us = limiter->longest_wait_us = waited_us;
    }
    if (route->late_run != limiter->run) {
        route->late_run = limiter->run;
        limiter->late_routes++;
        limiter->usual_concurrency += route->usual_concurrency;
    }
    limiter->late_count += limiter->limit == 0;
    limiter->late_us = now_us;
    limiter->longest_wait_us = time_max(limiter->longest_wait_us, waited_us);
    limiter->patience_us += (waited_us - limiter->patience_us) / 8;
}

/* A few late attempts may just not include a patient client, so they must go on for longer. */
static bool is_time_to_weigh(const struct limiter *limiter, int64_t now_us)
{
    int64_t span_us = limiter->longest_wait_us / (limiter->late_count >= LATE_PER_PATIENT ? 8 : 1);
    return limiter->late_count >= FEWEST_LATE && now_us >= limiter->weighed_us + span_us;
}

/* A quiet long poll looks like a stall, but a stall would stop the other routes too. */
static bool has_only_gone_quiet(const struct limiter *limiter, const struct route_load *route,
                                int64_t waited_us, int64_t now_us)
{
    return route->baseline.sampled_us < limiter->weighed_us &&
           now_us > limiter->weighed_us + FRUITLESS_WAITS * limiter->patience_us &&
           limiter->overall.baseline.newest_start_us > now_us - waited_us;
}

static void on_late(struct limiter *limiter, struct route_load *route,
                    const struct limiter_ticket *ticket, int64_t waited_us, int64_t now_us)
{
    extend_run(limiter, route, waited_us, now_us);
    if (is_limited(limiter, ticket) && has_only_gone_quiet(limiter, route, waited_us, now_us)) {
        baseline_reset(&route->baseline, waited_us, now_us);
    } else if (is_limited(limiter, ticket)) {
        /* A limit that refuses nobody is doing no harm, and has nothing to learn from. */
        if (limiter->refused_us > now_us - waited_us) {
            shrink(limiter, 0.5);
        }
    } else if (limiter->limit == 0 && is_time_to_weigh(limiter, now_us)) {
        limiter->weighed_us = now_us;
        if (!others_are_patient(route, ticket, limiter->late_count)) {
            limiter->refused_us = now_us;
            set_limit(limiter, healthy_limit(limiter));
        }
    }
}

void limiter_on_given_up(struct limiter *limiter, struct route_load *route,
                         struct limiter_ticket *ticket, int64_t started_us, int64_t now_us)
{
    if (!ticket->issued) {
        return;
    }
    route = or_overall(limiter, route);
    bool known = baseline_is_known(&route->baseline);
    bool late = was_late(limiter_baseline(limiter, route), started_us, now_us);
    bool waited = !baseline_is_prompt(&route->baseline, now_us - started_us);
    if (!known && waited && (!late || route->awaiting_count > 1)) {
        /* A route that has never answered is taken for a long poll, until it does. */
        baseline_reset(&route->baseline, now_us - started_us, now_us);
    } else if (late && limiter->settings->max_concurrent == AUTO) {
        on_late(limiter, route, ticket, now_us - started_us, now_us);
    }
    limiter_cancel(limiter, route, ticket);
}
