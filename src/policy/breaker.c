/* The circuit breaker. */
#include "policy/breaker.h"

void breaker_init(struct breaker *breaker, const struct breaker_settings *settings)
{
    *breaker = (struct breaker){.settings = settings};
}

static void enter(struct breaker *breaker, enum breaker_state state)
{
    breaker->state = state;
    breaker->epoch++;
    breaker->failure_run = breaker->probes_started = breaker->probes_passed = 0;
    breaker->window = (struct window){0};
}

static int64_t clamp_pause_us(const struct breaker_settings *settings, int64_t open_us)
{
    return time_max(settings->open_us, time_min(open_us, settings->max_open_us));
}

static void trip(struct breaker *breaker, int64_t open_us, int64_t now_us, struct rng *rng)
{
    enter(breaker, BREAKER_OPEN);
    breaker->open_us = clamp_pause_us(breaker->settings, open_us);
    breaker->probe_at_us = now_us + rng_between(rng, breaker->open_us / 2, breaker->open_us);
}

static void close_if_proven(struct breaker *breaker, int64_t now_us)
{
    if (breaker->probes_passed >= breaker->settings->probes) {
        enter(breaker, BREAKER_CLOSED);
        breaker->forgiven_at_us = now_us + breaker->settings->window_us;
    }
}

void breaker_configure(struct breaker *breaker, int64_t now_us)
{
    const struct breaker_settings *settings = breaker->settings;
    if (!settings->enabled) {
        enter(breaker, BREAKER_CLOSED);
        return;
    }
    if (breaker->state == BREAKER_HALF_OPEN) {
        close_if_proven(breaker, now_us);
    }
    breaker->open_us = clamp_pause_us(settings, breaker->open_us);
    breaker->probe_at_us = time_min(breaker->probe_at_us, now_us + breaker->open_us);
}

void breaker_advance(struct breaker *breaker, int64_t now_us)
{
    if (breaker->state == BREAKER_OPEN && now_us >= breaker->probe_at_us) {
        enter(breaker, BREAKER_HALF_OPEN);
    }
}

bool breaker_allows(struct breaker *breaker, bool first, int64_t now_us)
{
    if (breaker->state == BREAKER_CLOSED) {
        return true;
    }
    breaker_advance(breaker, now_us);
    return first && breaker->state == BREAKER_HALF_OPEN &&
           breaker->probes_started < breaker->settings->probes;
}

struct breaker_ticket breaker_admit(struct breaker *breaker, bool first)
{
    bool probing = breaker->state == BREAKER_HALF_OPEN;
    breaker->probes_started += probing;
    return (struct breaker_ticket){breaker->epoch, breaker->settings->enabled, first, probing};
}

/* Whether the ticket is unused, and from the present state. */
static bool is_good(const struct breaker *breaker, const struct breaker_ticket *ticket)
{
    return ticket->valid && ticket->epoch == breaker->epoch;
}

static bool redeem(const struct breaker *breaker, struct breaker_ticket *ticket)
{
    bool good = is_good(breaker, ticket);
    ticket->valid = false;
    return good;
}

static bool has_failed_enough(const struct breaker *breaker)
{
    const struct breaker_settings *settings = breaker->settings;
    struct window_counts sum = breaker->window.sum;
    if (breaker->failure_run >= settings->consecutive_failures) {
        return true;
    }
    return sum.requests >= (uint32_t)settings->min_requests &&
           (double)(sum.requests - sum.successes) / sum.requests >= settings->failure_ratio;
}

static void record_first(struct breaker *breaker, bool success, int64_t now_us, struct rng *rng)
{
    window_slide(&breaker->window, breaker->settings->window_us, now_us);
    window_add(&breaker->window, 1, success);
    if (success) {
        return;
    }
    breaker->failure_run++;
    if (has_failed_enough(breaker)) {
        trip(breaker, now_us < breaker->forgiven_at_us ? breaker->open_us : 0, now_us, rng);
    }
}

static void record_probe(struct breaker *breaker, bool success, int64_t now_us, struct rng *rng)
{
    if (success) {
        breaker->probes_passed++;
        close_if_proven(breaker, now_us);
    } else {
        trip(breaker, 2 * breaker->open_us, now_us, rng);
    }
}

void breaker_record(struct breaker *breaker, struct breaker_ticket *ticket, bool success,
                    int64_t now_us, struct rng *rng)
{
    if (!redeem(breaker, ticket)) {
        return;
    }
    if (success) {
        breaker->failure_run = 0;
    }
    if (breaker->state == BREAKER_HALF_OPEN) {
        breaker->probes_started += !ticket->probing;
        record_probe(breaker, success, now_us, rng);
    } else if (ticket->first) {
        record_first(breaker, success, now_us, rng);
    }
}

void breaker_make_way(struct breaker *breaker, struct breaker_ticket *ticket)
{
    if (ticket->probing && is_good(breaker, ticket)) {
        breaker->probes_started--;
    }
    ticket->probing = false;
}

void breaker_cancel(struct breaker *breaker, struct breaker_ticket *ticket)
{
    breaker_make_way(breaker, ticket);
    ticket->valid = false;
}

int64_t breaker_wait_us(const struct breaker *breaker, int64_t now_us)
{
    return breaker->state == BREAKER_OPEN ? time_max(breaker->probe_at_us - now_us, 0) : 0;
}

const char *breaker_state_name(enum breaker_state state)
{
    static const char *const names[] = {"closed", "half-open", "open"};
    return names[state];
}
