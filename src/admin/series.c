/* Copies an upstream's state, so that it can be shown without the upstream's lock. */
#include "admin/series.h"

static enum limit_source limit_source_of(const struct protection *protection, int limit)
{
    if (protection->settings.limits.max_concurrent != AUTO) {
        return LIMIT_WRITTEN;
    }
    return limit > 0 ? LIMIT_FOUND : LIMIT_NONE;
}

static void note_tripped(struct series *series, const struct scope *scope)
{
    series->tripped[scope->kind]++;
    series->breaker_pause_us = time_max(series->breaker_pause_us, scope->breaker.open_us);
}

void series_copy_state(struct series *series, const struct upstream *upstream,
                       const struct protection_view *view, int64_t now_us)
{
    const struct protection *protection = &upstream->protection;
    series->present = true;
    series->view = *view;
    series->budget = protection->settings.budget;
    series->limit_source = limit_source_of(protection, view->limit);
    series->refusing = protection->whole.grace.refusing;
    series->overdue = awaited_overdue(&upstream->awaited, now_us);
    series->overrides = upstream->overrides;
    series->configured_faults = upstream->configured_faults;
    series->replicas = replica_views_copy(upstream->replicas);
    LIST_EACH (node, &protection->scopes.tripped) {
        note_tripped(series, CONTAINER_OF(node, struct scope, tripped));
    }
    if (view->whole_breaker != BREAKER_CLOSED) {
        note_tripped(series, protection->whole.scope);
    }
}

void series_clear_state(struct series *series)
{
    series->present = series->refusing = false;
    series->view =
        (struct protection_view){.tokens = series->view.tokens, .ratio = series->view.ratio};
    series->limit_source = LIMIT_NONE;
    series->breaker_pause_us = 0;
    series->overdue = (struct overdue){0};
    series->overrides = (struct overrides){0};
    series->configured_faults = (struct configured_faults){0};
    memset(series->tripped, 0, sizeof(series->tripped));
    replica_views_clear(&series->replicas);
}

const struct fault_settings *series_faults(const struct series *series)
{
    const struct fault_settings *faults = series->overrides.faults_until_us != 0
                                              ? &series->overrides.faults
                                              : &series->configured_faults.first;
    return faults_are_on(faults) ? faults : NULL;
}

void series_release(struct series *series)
{
    if (--series->references == 0) {
        replica_views_clear(&series->replicas);
        tally_fini(&series->total);
        free(series);
    }
}

const char *limit_source_name(enum limit_source source)
{
    static const char *const names[] = {"none", "found", "written"};
    return names[source];
}

const char *health_name(enum health health)
{
    static const char *const names[] = {"failing", "strained", "recovering", "ok", "idle"};
    return names[health];
}
