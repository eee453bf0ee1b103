/* The policy state that all requests to one upstream share. */
#include "policy/guard.h"

void guard_init(struct guard *guard, const struct guard_settings *settings, int64_t now_us)
{
    *guard = (struct guard){.settings = *settings};
    bulkhead_init(&guard->bulkhead, &guard->settings.limits);
    grace_init(&guard->grace);
    budget_init(&guard->budget, &guard->settings.budget, now_us);
    breaker_init(&guard->breaker, &guard->settings.breaker);
    throttle_init(&guard->throttle, &guard->settings.throttle);
}

void guard_configure(struct guard *guard, const struct guard_settings *settings, int64_t now_us)
{
    /* A window's steps have the length of its old span. */
    if (settings->breaker.window_us != guard->settings.breaker.window_us) {
        guard->breaker.window = (struct window){0};
    }
    if (settings->throttle.window_us != guard->settings.throttle.window_us) {
        guard->throttle.window = (struct window){0};
    }
    budget_refill(&guard->budget, now_us);
    guard->settings = *settings;
    budget_resize(&guard->budget);
    breaker_configure(&guard->breaker, now_us);
    bulkhead_admit_waiters(&guard->bulkhead);
}

struct guard_view guard_view(struct guard *guard, int64_t now_us)
{
    breaker_advance(&guard->breaker, now_us);
    return (struct guard_view){
        .breaker = guard->breaker.state,
        .breaker_wait_us = breaker_wait_us(&guard->breaker, now_us),
        .tokens = budget_tokens(&guard->budget, now_us),
        .active = guard->bulkhead.active,
        .waiting = guard->bulkhead.waiting,
    };
}

enum breaker_state guard_breaker_state(const struct guard *guard)
{
    return guard->breaker.state;
}

void guard_join_fleet(struct guard *guard, int fleet_size, int64_t now_us)
{
    budget_set_fleet(&guard->budget, true, fleet_size, now_us);
}

void guard_leave_fleet(struct guard *guard, int fleet_size, int64_t now_us)
{
    budget_set_fleet(&guard->budget, false, fleet_size, now_us);
}

struct fleet_order guard_take_order(struct guard *guard)
{
    return budget_take_order(&guard->budget);
}

void guard_fill_order(struct guard *guard, int wanted, int granted, int64_t now_us)
{
    budget_fill_order(&guard->budget, wanted, granted, now_us);
}

void guard_note_fleet_tokens(struct guard *guard, double tokens, int64_t now_us)
{
    guard->budget.fleet_tokens = tokens;
    guard->budget.fleet_tokens_us = now_us;
}
