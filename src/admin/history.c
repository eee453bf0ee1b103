/* The totals and the last minutes of each upstream, as the admin listener shows them. */
#include "admin/history.h"

#include "admin/health.h"

#include <stdlib.h>

#define STEP_US (STEP_SECONDS * SECOND_US)

static struct series *history_find(const struct history *history, const char *name)
{
    struct table_entry *entry = table_find(&history->by_name, str_from(name));
    return entry != NULL ? CONTAINER_OF(entry, struct series, entry) : NULL;
}

static struct series *history_add(struct history *history, const char *name, enum series_kind kind)
{
    size_t size = strlen(name) + 1;
    struct series *series = calloc(1, sizeof(*series) + size);
    if (series == NULL) {
        return NULL;
    }
    memcpy(series->name, name, size);
    if (!table_insert(&history->by_name, &series->entry, str_from(series->name))) {
        free(series);
        return NULL;
    }
    series->references = 1;
    series->kind = kind;
    list_append(&history->series, &series->link);
    history->host_count += kind == SERIES_UNLISTED;
    return series;
}

static void history_remove(struct history *history, struct series *series)
{
    history->host_count -= series->kind == SERIES_UNLISTED;
    table_remove(&history->by_name, &series->entry);
    list_remove(&series->link);
    /* A scrape may still list it, and must not read a ring that no longer advances. */
    free(series->recent);
    series->recent = NULL;
    series_release(series);
}

static bool is_busy(const struct tally *tally, const struct protection_view *view)
{
    return !tally_is_empty(tally) || view->active + view->waiting > 0;
}

static void history_count(struct history *history, struct series *series, const struct tally *tally)
{
    series->busy_step = history->step;
    /* The first collection is no recent traffic: it may have gathered over days. */
    if (series->recent == NULL && history->now_us > history->start_us) {
        series->recent = recent_new(&series->total);
    }
    tally_merge(&series->total, tally);
    struct cause cause = causes_latest(&tally->causes);
    series->last_cause = cause.count > 0 ? cause : series->last_cause;
    if (series->recent != NULL) {
        recent_update(series->recent, history->step, &series->total, tally);
        incidents_count(series, tally);
    }
}

static void history_count_shared(struct history *history, const struct tally *tally,
                                 const struct protection_view *view)
{
    if (!is_busy(tally, view)) {
        return;
    }
    struct series *series = history_find(history, HISTORY_SHARED_NAME);
    if (series == NULL) {
        series = history_add(history, HISTORY_SHARED_NAME, SERIES_SHARED);
    }
    if (series != NULL) {
        series->view.active += view->active;
        series->view.waiting += view->waiting;
        series->view.holds += view->holds;
        series->view.held += view->held;
        history_count(history, series, tally);
    }
}

static bool is_overridden(const struct upstream *upstream)
{
    return upstream->overrides.breaker != FORCE_NONE || upstream->overrides.faults_until_us != 0;
}

static bool history_has_room(const struct history *history, const struct upstream *upstream)
{
    bool notable = tally_failed(&upstream->tally) > 0 || is_overridden(upstream) ||
                   awaited_overdue(&upstream->awaited, history->now_us).count > 0;
    return history->host_count < HISTORY_HOSTS + (notable ? HISTORY_FAILING_HOSTS : 0);
}

/* NULL when the upstream has to share one. */
static struct series *history_series_for(struct history *history, const struct upstream *upstream,
                                         bool busy)
{
    struct series *series = history_find(history, upstream->name);
    if (series == NULL && upstream->listed) {
        return history_add(history, upstream->name, SERIES_LISTED);
    }
    if (series == NULL && busy && history_has_room(history, upstream)) {
        return history_add(history, upstream->name, SERIES_UNLISTED);
    }
    return series;
}

static void note_served(const struct history *history, struct series *series,
                        const struct tally *tally)
{
    if (series->view.tripped_scopes == 0) {
        series->served_until_step = 0;
    } else if (tally->served_beside_breaker > 0) {
        series->served_until_step = history->step + HISTORY_SERVED_STEPS;
    }
}

static void on_upstream(struct upstream *upstream, void *context)
{
    struct history *history = context;
    upstream_lock(upstream);
    struct tally tally = upstream->tally;
    struct protection_view view = protection_view(&upstream->protection, history->now_us);
    bool busy = is_busy(&tally, &view) || is_overridden(upstream);
    struct series *series = history_series_for(history, upstream, busy);
    if (series != NULL) {
        series_copy_state(series, upstream, &view, history->now_us);
    }
    upstream->tally = (struct tally){0};
    upstream_unlock(upstream);

    if (series == NULL) {
        history_count_shared(history, &tally, &view);
    } else {
        replica_views_arrange(&series->replicas);
        note_served(history, series, &tally);
        if (busy) {
            history_count(history, series, &tally);
        }
    }
    tally_fini(&tally);
}

static bool history_keeps(const struct history *history, const struct series *series)
{
    if (series->kind == SERIES_UNLISTED) {
        return history->step - series->busy_step < HISTORY_IDLE_STEPS;
    }
    return series->present || series->kind == SERIES_SHARED;
}

int64_t history_collect(struct history *history, int64_t now_us)
{
    history->now_us = now_us;
    LIST_EACH (node, &history->series) {
        series_clear_state(CONTAINER_OF(node, struct series, link));
    }
    registry_visit(history->registry, on_upstream, history);
    struct tally retired = tally_take_retired();
    history_count_shared(history, &retired, &(struct protection_view){0});
    tally_fini(&retired);

    /* The counts above belong to the step that was in progress, so it ends only now. */
    int64_t ended = history->step;
    history->step = (now_us - history->start_us) / STEP_US;
    LIST_EACH (node, &history->series) {
        struct series *series = CONTAINER_OF(node, struct series, link);
        if (!history_keeps(history, series)) {
            history_remove(history, series);
        } else if (history->step - series->busy_step >= RECENT_STEPS) {
            free(series->recent);
            series->recent = NULL;
        } else if (series->recent != NULL) {
            recent_advance(series->recent, ended, history->step, &series->total);
        }
    }
    LIST_EACH (node, &history->series) {
        struct series *series = CONTAINER_OF(node, struct series, link);
        series->diagnosis = health_diagnose(series, history->step, now_us);
        incidents_review(&history->incidents, series, now_us);
    }
    incidents_settle(&history->incidents, now_us);
    return history->start_us + (history->step + 1) * STEP_US;
}

void history_init(struct history *history, struct registry *registry, int64_t now_us)
{
    *history = (struct history){.registry = registry, .start_us = now_us};
    list_init(&history->series);
    history_collect(history, now_us);
}

void history_fini(struct history *history)
{
    LIST_EACH (node, &history->series) {
        history_remove(history, CONTAINER_OF(node, struct series, link));
    }
    table_fini(&history->by_name);
}
