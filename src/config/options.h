/* Every option, declared once. Loading, `explain`, the JSON Schema and the man page all read it. */
#pragma once

#include "config/value.h"

enum {
    PRESET_COUNT = 4
};

/* One key that the presets set, and its value in each. */
struct preset_key {
    const char *section, *name;
    const char *values[PRESET_COUNT];
};

extern const struct option_spec config_options[];   /* struct config */
extern const struct option_spec listener_options[]; /* struct listener_config */
extern const struct option_spec admin_options[];    /* struct listener_config */
extern const struct option_spec upstream_options[]; /* struct upstream_config */
extern const struct option_spec route_options[];    /* struct route_config */
extern const struct option_spec policy_options[];   /* struct policy */
extern const struct option_spec rule_options[];     /* struct rule */
extern const struct option_spec tls_options[];      /* struct tls_settings */

extern const char *const profile_names[];     /* in the order of enum profile, and ended by NULL */
extern const struct preset_key preset_keys[]; /* ended by a NULL section */

const struct option_spec *option_find(const struct option_spec *options, const char *name);

/* Whether `option`, one of an upstream's or a route's `options`, is also found under `defaults`. */
bool option_repeats_policy(const struct option_spec *options, const struct option_spec *option);

/* Whether leaving the value blank can only mean an empty list. */
bool option_may_be_blank(const struct option_spec *option);

/* What stands for one of its items in a path: "[]", ".NAME" or nothing. */
const char *option_path_suffix(const struct option_spec *option);

/* A cursor over the keys of a struct policy that a profile can set. It starts as all zeros. */
struct policy_key {
    const struct option_spec *section;
    const struct option_spec *option; /* NULL when `section` is a single value */
    size_t offset, size;
    uint64_t bit; /* in the policy's `written` */
};

bool policy_key_next(struct policy_key *key);

/* The bit of the key at that offset. */
uint64_t policy_key_bit(size_t offset);
