/* Sets up, reconfigures and sums up the mechanisms that protect one upstream. */
#include "policy/protection.h"

#include <stdlib.h>

bool protection_init(struct protection *protection, const struct protection_settings *settings,
                     int64_t now_us)
{
    *protection = (struct protection){.settings = *settings};
    const struct protection_settings *own = &protection->settings;
    struct observer *observer = &protection->observer;
    bulkhead_init(&protection->bulkhead, &own->limits);
    budget_init(&protection->budget, &own->budget, observer, now_us);
    scope_table_init(&protection->scopes, &own->breaker, observer);
    limiter_init(&protection->limiter, &own->limits, observer);
    hold_table_init(&protection->holds, observer);
    throttle_init(&protection->throttle, &own->throttle);
    return reachability_init(&protection->whole, SCOPE_UPSTREAM, 0, &own->breaker);
}

void protection_fini(struct protection *protection)
{
    scope_table_fini(&protection->scopes);
    hold_table_fini(&protection->holds);
    free(protection->whole.scope);
}

void protection_configure(struct protection *protection, const struct protection_settings *settings,
                          int64_t now_us)
{
    struct protection_settings old = protection->settings;
    /* A window's steps have the length of its old span. */
    if (settings->throttle.window_us != old.throttle.window_us) {
        protection->throttle.window = (struct window){0};
    }
    budget_refill(&protection->budget, now_us);
    protection->settings = *settings;
    budget_resize(&protection->budget);
    scope_configure(&protection->scopes, protection->whole.scope, &old.breaker, now_us);
    scope_table_configure(&protection->scopes, &old.breaker, now_us);
    bulkhead_admit_waiters(&protection->bulkhead);
    if (!settings->throttle.hold) {
        hold_table_clear(&protection->holds);
    }
}

void protection_force_breaker(struct protection *protection, enum breaker_force force)
{
    protection->scopes.force = force;
    if (force == FORCE_CLOSED) {
        scope_reset(&protection->scopes, protection->whole.scope);
        scope_table_reset(&protection->scopes);
    }
}

void protection_sweep(struct protection *protection, int64_t now_us)
{
    scope_table_sweep(&protection->scopes, now_us);
    hold_table_sweep(&protection->holds, now_us);
    budget_refill(&protection->budget, now_us);
    limiter_limit(&protection->limiter, now_us);
}

static void view_breaker(struct protection_view *view, struct breaker *breaker, int64_t now_us)
{
    int64_t wait_us = breaker_wait_us(breaker, now_us);
    if (breaker->state > view->breaker ||
        (breaker->state == view->breaker && wait_us < view->breaker_wait_us)) {
        view->breaker = breaker->state;
        view->breaker_wait_us = wait_us;
    }
}

struct protection_view protection_view(struct protection *protection, int64_t now_us)
{
    int written = protection->settings.limits.max_concurrent;
    protection_sweep(protection, now_us);
    scope_advance(&protection->scopes, protection->whole.scope, now_us);
    struct protection_view view = {
        .whole_breaker = protection->whole.scope->breaker.state,
        .forced = protection->scopes.force,
        .tokens = budget_tokens(&protection->budget, now_us),
        .ratio = budget_ratio(&protection->budget),
        .limit = written == AUTO ? limiter_limit(&protection->limiter, now_us) : written,
        .active = protection->bulkhead.active,
        .waiting = protection->bulkhead.waiting,
        .holds = (int)protection->holds.by_id.count,
        .held = protection->holds.waiting,
    };
    view_breaker(&view, &protection->whole.scope->breaker, now_us);
    LIST_EACH (node, &protection->scopes.tripped) {
        struct scope *scope = CONTAINER_OF(node, struct scope, tripped);
        scope_advance(&protection->scopes, scope, now_us);
        view_breaker(&view, &scope->breaker, now_us);
        view.tripped_scopes++;
    }
    if (view.forced == FORCE_OPEN) {
        view.breaker = view.whole_breaker = BREAKER_OPEN;
        view.breaker_wait_us = 0;
    }
    return view;
}

struct replica_set *protection_new_replicas(struct protection *protection, const struct str *urls,
                                            size_t count)
{
    return replica_set_new(urls, count, &protection->settings.breaker, &protection->observer);
}
