/* The policy state that all requests to one upstream share. */
#include "policy/protection.h"

void protection_init(struct protection *protection, const struct protection_settings *settings,
                     int64_t now_us)
{
    *protection = (struct protection){.settings = *settings};
    bulkhead_init(&protection->bulkhead, &protection->settings.limits);
    grace_init(&protection->grace);
    budget_init(&protection->budget, &protection->settings.budget, now_us);
    breaker_init(&protection->breaker, &protection->settings.breaker);
    throttle_init(&protection->throttle, &protection->settings.throttle);
}

void protection_configure(struct protection *protection, const struct protection_settings *settings,
                          int64_t now_us)
{
    /* A window's steps have the length of its old span. */
    if (settings->breaker.window_us != protection->settings.breaker.window_us) {
        protection->breaker.window = (struct window){0};
    }
    if (settings->throttle.window_us != protection->settings.throttle.window_us) {
        protection->throttle.window = (struct window){0};
    }
    budget_refill(&protection->budget, now_us);
    protection->settings = *settings;
    budget_resize(&protection->budget);
    breaker_configure(&protection->breaker, now_us);
    bulkhead_admit_waiters(&protection->bulkhead);
}

struct protection_view protection_view(struct protection *protection, int64_t now_us)
{
    breaker_advance(&protection->breaker, now_us);
    return (struct protection_view){
        .breaker = protection->breaker.state,
        .breaker_wait_us = breaker_wait_us(&protection->breaker, now_us),
        .tokens = budget_tokens(&protection->budget, now_us),
        .active = protection->bulkhead.active,
        .waiting = protection->bulkhead.waiting,
    };
}

enum breaker_state protection_breaker_state(const struct protection *protection)
{
    return protection->breaker.state;
}

void protection_join_fleet(struct protection *protection, int fleet_size, int64_t now_us)
{
    budget_set_fleet(&protection->budget, true, fleet_size, now_us);
}

void protection_leave_fleet(struct protection *protection, int fleet_size, int64_t now_us)
{
    budget_set_fleet(&protection->budget, false, fleet_size, now_us);
}

struct fleet_order protection_take_order(struct protection *protection)
{
    return budget_take_order(&protection->budget);
}

void protection_fill_order(struct protection *protection, int wanted, int granted, int64_t now_us)
{
    budget_fill_order(&protection->budget, wanted, granted, now_us);
}

void protection_note_fleet_tokens(struct protection *protection, double tokens, int64_t now_us)
{
    protection->budget.fleet_tokens = tokens;
    protection->budget.fleet_tokens_us = now_us;
}
