/* The table of an upstream's routes, callers and flows. */
#include "policy/scope.h"

#include "base/quota.h"

#include <stdlib.h>

#define FORGET_AFTER_US (300 * SECOND_US)

static struct quota scopes_in_process;

void scope_table_init(struct scope_table *table, const struct breaker_settings *settings,
                      struct observer *observer)
{
    *table = (struct scope_table){.settings = settings, .observer = observer};
    list_init(&table->unused);
    list_init(&table->tripped);
}

void scope_init(struct scope *scope, enum scope_kind kind, uint64_t id,
                const struct breaker_settings *settings)
{
    *scope = (struct scope){.kind = kind, .id = id};
    list_init(&scope->unused);
    list_init(&scope->tripped);
    breaker_init(&scope->breaker, settings);
}

void scope_note(struct scope_table *table, struct scope *scope, enum breaker_state before)
{
    enum breaker_state state = scope->breaker.state;
    if (state == before) {
        return;
    }
    bool in_table = scope->entry.key.ptr != NULL;
    if (state == BREAKER_CLOSED) {
        list_remove(&scope->tripped);
    } else if (before == BREAKER_CLOSED && in_table) {
        list_append(&table->tripped, &scope->tripped);
    }
    observer_tell(
        table->observer,
        (struct change){CHANGE_BREAKER, .breaker = {scope_kind_name(scope->kind),
                                                    breaker_state_name(state), scope->id}});
}

void scope_advance(struct scope_table *table, struct scope *scope, int64_t now_us)
{
    if (scope->breaker.state == BREAKER_OPEN) {
        breaker_advance(&scope->breaker, now_us);
        scope_note(table, scope, BREAKER_OPEN);
    }
}

void scope_configure(struct scope_table *table, struct scope *scope,
                     const struct breaker_settings *old, int64_t now_us)
{
    enum breaker_state before = scope->breaker.state;
    breaker_configure(&scope->breaker, old, now_us);
    scope_note(table, scope, before);
}

void scope_table_configure(struct scope_table *table, const struct breaker_settings *old,
                           int64_t now_us)
{
    for (struct table_entry *entry = NULL; (entry = table_next(&table->by_id, entry));) {
        scope_configure(table, CONTAINER_OF(entry, struct scope, entry), old, now_us);
    }
}

void scope_reset(struct scope_table *table, struct scope *scope)
{
    enum breaker_state before = scope->breaker.state;
    breaker_reset(&scope->breaker);
    scope_note(table, scope, before);
}

void scope_table_reset(struct scope_table *table)
{
    for (struct table_entry *entry = NULL; (entry = table_next(&table->by_id, entry));) {
        scope_reset(table, CONTAINER_OF(entry, struct scope, entry));
    }
}

static void forget(struct scope_table *table, struct scope *scope)
{
    scope_reset(table, scope);
    table_remove(&table->by_id, &scope->entry);
    list_remove(&scope->unused);
    free(scope);
    quota_give_back(&scopes_in_process, 1);
}

void scope_table_sweep(struct scope_table *table, int64_t now_us)
{
    LIST_EACH (node, &table->unused) {
        struct scope *scope = CONTAINER_OF(node, struct scope, unused);
        if (now_us < scope->used_us + FORGET_AFTER_US) {
            return;
        }
        forget(table, scope);
    }
}

void scope_table_fini(struct scope_table *table)
{
    table->observer = NULL;
    scope_table_sweep(table, NEVER_US);
    table_fini(&table->by_id);
}

static bool make_room(struct scope_table *table)
{
    size_t count = table->by_id.count;
    int64_t limit = count < SCOPES_ASSURED ? INT32_MAX : SCOPES_PER_PROCESS;
    if (count < SCOPES_PER_UPSTREAM && quota_take(&scopes_in_process, 1, limit)) {
        return true;
    }
    if (list_is_empty(&table->unused)) {
        return false;
    }
    forget(table, CONTAINER_OF(table->unused.next, struct scope, unused));
    return quota_take(&scopes_in_process, 1, INT32_MAX);
}

static struct str key_of(const uint64_t *id)
{
    return (struct str){(const char *)id, sizeof *id};
}

static struct scope *add(struct scope_table *table, enum scope_kind kind, uint64_t id)
{
    if (!make_room(table)) {
        return NULL;
    }
    struct scope *scope = malloc(sizeof *scope + (kind == SCOPE_ROUTE ? sizeof *scope->load : 0));
    if (scope != NULL) {
        scope_init(scope, kind, id, table->settings);
    }
    if (scope == NULL || !table_insert(&table->by_id, &scope->entry, key_of(&scope->id))) {
        free(scope);
        quota_give_back(&scopes_in_process, 1);
        return NULL;
    }
    if (kind == SCOPE_ROUTE) {
        route_load_init(scope->load);
    }
    return scope;
}

struct scope *scope_acquire(struct scope_table *table, enum scope_kind kind, uint64_t key)
{
    /* The kind is spelled out in the id, so that a collision can never cross kinds. */
    uint64_t id = (key & ~UINT64_C(3)) | (kind + 1);
    struct table_entry *entry = table_find(&table->by_id, key_of(&id));
    struct scope *scope = entry ? CONTAINER_OF(entry, struct scope, entry) : add(table, kind, id);
    if (scope != NULL && scope->users++ == 0) {
        list_remove(&scope->unused);
    }
    return scope;
}

void scope_release(struct scope_table *table, struct scope *scope, int64_t now_us)
{
    if (scope != NULL && --scope->users == 0) {
        scope->used_us = now_us;
        list_append(&table->unused, &scope->unused);
    }
}

const char *scope_kind_name(enum scope_kind kind)
{
    static const char *const names[SCOPE_KINDS] = {"flow", "route", "caller", "upstream"};
    return names[kind];
}
