/* The warnings that one policy can earn, whatever the rest of the config says. */
#pragma once

#include "base/error.h"
#include "policy/settings.h"

/* False, with the cause, when the policy has the mistake that it looks for. */
typedef bool policy_check(const struct policy *policy, struct error *cause);

/* Ended by NULL. */
extern policy_check *const policy_checks[];
