/*
 * A profile is one service's dialect: a few lines of policy, shipped in the program as the same
 * YAML that a user could write. It fills in the keys that the user has left alone.
 */
#pragma once

#include "base/error.h"
#include "config/options.h"
#include "policy/settings.h"

/* The YAML of a profile from PROFILE_OPENAI on. */
struct str profile_text(enum profile profile);

/* Reads the shipped profiles, once. It must have succeeded before profile_apply. */
bool profiles_load(struct error *error);

/* What the policy's `profile` comes to for this host: never PROFILE_AUTO. */
enum profile profile_for(const struct policy *policy, const char *host);

struct policy profile_apply(const struct policy *policy, enum profile profile);

/* The policy that a request to this host gets: the last two in one step. */
struct policy profile_apply_at(const struct policy *policy, const char *host);

/* The budget, breaker and limits of an upstream at this host, with its profile laid under them. */
struct protection_settings profile_protection(const struct policy *policy, const char *host);
