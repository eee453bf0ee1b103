/* Completes the policy of `defaults`, an upstream or a route, where one key bears on another. */
#include "config/load.h"

#include "config/faults.h"

/* A level that names a kind of fault replaces the kind that it inherits. */
static bool settle_faults(const struct reader *reader, const struct place *level,
                          struct fault_settings *faults)
{
    struct place place = place_child(level, "faults");
    struct fault_settings own = {
        .share = faults->share,
        .status = node_get(place.node, "status") ? faults->status : 0,
        .delay_us = node_get(place.node, "delay") ? faults->delay_us : 0,
        .reset = node_get(place.node, "reset") && faults->reset,
    };
    int kinds = faults_kind_count(&own);
    if (kinds == 1) {
        *faults = own;
    }
    bool lacks_kind = node_count(place.node) == 1 && node_get(place.node, "share") &&
                      faults->share > 0 && !faults_are_on(faults);
    return (kinds <= 1 && !lacks_kind) ||
           reader_fail(reader, &place, "give exactly one of status, delay and reset");
}

static bool check_store(const struct reader *reader, const struct place *level,
                        const struct config *config, const struct policy *policy)
{
    struct place outbox = place_child(level, "outbox");
    struct place retry = place_child(level, "retry");
    struct place key = place_child(&retry, "idempotency_key");
    bool delivers = policy->outbox.mode != OUTBOX_OFF;
    bool enforces = policy->retry.idempotency_key == KEY_ENFORCE;
    if (delivers && enforces) {
        return reader_fail(reader, key.node ? &key : &outbox,
                           "idempotency_key: enforce runs a request at most once, and an outbox at "
                           "least once, so one route cannot have both");
    }
    return config->store.path || !(delivers || enforces) ||
           reader_fail(reader, delivers ? &outbox : &key,
                       "it needs a store, as in `store: {path: /var/lib/retryd/store.db}`");
}

bool load_finish_policy(const struct reader *reader, const struct level *level,
                        const struct config *config, struct policy *policy)
{
    reader_note_written(level->place, policy);
    return reader_apply_preset(reader, level, policy) &&
           reader_read_rules(reader, level->place, policy) &&
           settle_faults(reader, level->place, &policy->faults) &&
           check_store(reader, level->place, config, policy);
}
