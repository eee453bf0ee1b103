/*
 * A scope is a part of an upstream's traffic that is judged on its own: one route, one caller, or
 * a flow, which is one caller on one route. Here a route is a kind of request, known by the start
 * of its path, and a caller is known by its credentials; http/traffic_key.h hashes both. The table
 * of scopes is bounded, holds only hashes, and forgets what goes unused.
 */
#pragma once

#include "base/table.h"
#include "policy/breaker.h"
#include "policy/limiter.h"

/* From the narrowest to the widest. */
enum scope_kind {
    SCOPE_FLOW,
    SCOPE_ROUTE,
    SCOPE_CALLER,
    SCOPE_UPSTREAM, /* all of its traffic; it is in no table */
    SCOPE_KINDS,
};

enum {
    SCOPES_PER_UPSTREAM = 8192,
    /* Past this in the whole process, an upstream that has SCOPES_ASSURED reuses its own. */
    SCOPES_PER_PROCESS = 65536,
    SCOPES_ASSURED = 24,
};

struct scope {
    enum scope_kind kind : 8;
    enum precedent latest : 8;
    int users;   /* requests, which keep it from being forgotten */
    uint64_t id; /* 0 for an upstream */
    int64_t used_us;
    struct table_entry entry;
    struct list unused;  /* in the table's list, while it has no users */
    struct list tripped; /* in the table's list, while its breaker is not closed */
    struct breaker breaker;
    struct route_load load[]; /* of a route */
};

struct scope_table {
    const struct breaker_settings *settings;
    struct observer *observer;
    struct table by_id;
    struct list unused; /* the longest unused first */
    struct list tripped;
    enum breaker_force force; /* it overrules every scope, those outside the table too */
};

void scope_table_init(struct scope_table *table, const struct breaker_settings *settings,
                      struct observer *observer);

/* No scope may have users. */
void scope_table_fini(struct scope_table *table);

/* Finds or makes it. NULL when every scope of a full table is in use, or memory is short. */
struct scope *scope_acquire(struct scope_table *table, enum scope_kind kind, uint64_t key);

/* Takes NULL. */
void scope_release(struct scope_table *table, struct scope *scope, int64_t now_us);

/* Forgets those that have not been used for some minutes. */
void scope_table_sweep(struct scope_table *table, int64_t now_us);

/* To be called when the settings have changed from `old`. */
void scope_table_configure(struct scope_table *table, const struct breaker_settings *old,
                           int64_t now_us);

/* Closes the breaker of one scope, or of each in the table, and forgets its failures. */
void scope_reset(struct scope_table *table, struct scope *scope);
void scope_table_reset(struct scope_table *table);

/* For a scope outside the table. Its `id` is for the log alone. */
void scope_init(struct scope *scope, enum scope_kind kind, uint64_t id,
                const struct breaker_settings *settings);

/* To be called after anything that may have moved the scope's breaker from the state `before`. */
void scope_note(struct scope_table *table, struct scope *scope, enum breaker_state before);

/* Turns its breaker half-open once the pause is over. */
void scope_advance(struct scope_table *table, struct scope *scope, int64_t now_us);
void scope_configure(struct scope_table *table, struct scope *scope,
                     const struct breaker_settings *old, int64_t now_us);

const char *scope_kind_name(enum scope_kind kind);
