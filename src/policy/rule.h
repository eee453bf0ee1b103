/* Rules: what one service's answers mean, where its statuses alone would mislead. */
#pragma once

#include "http/head.h"
#include "policy/settings.h"

enum {
    RULE_BODY_BYTES = 4096, /* of a body or an event, in which a rule's text is looked for */
    /* Of an event stream: opening events that a rule passes over may be long. */
    RULE_STREAM_BYTES = 64 * 1024,
};

/* What the rules are tested on. */
struct rule_subject {
    struct str method, target;
    int outcome;                 /* a status, or a failure as outcome_set has it */
    const struct head *response; /* NULL for a failure */
    struct str body;             /* as much of it as has been decoded */
    bool body_is_final;          /* no more of it will be looked at */
};

enum rule_match {
    RULE_MATCHED,
    RULE_UNMATCHED,
    RULE_NEEDS_BODY, /* ask again with more of it */
};

/* Finds the first rule whose tests all pass, and sets `index` for rule_at. */
enum rule_match rules_find(const struct retry_settings *settings,
                           const struct rule_subject *subject, size_t *index);

/* The user's rules come first, and then the profile's. */
const struct rule *rule_at(const struct retry_settings *settings, size_t index);

static inline size_t rules_count(const struct retry_settings *settings)
{
    return settings->rules.count + settings->profile_rules.count;
}

bool rules_read_bodies(const struct retry_settings *settings);

bool is_event_stream(const struct head *response);

/* Whether the target's path, less its query, ends in one of these. */
bool path_has_suffix(struct str target, const struct name_list *suffixes);
