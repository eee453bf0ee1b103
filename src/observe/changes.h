/* The log line for each change in an upstream's policy state. */
#pragma once

#include "policy/observer.h"

void log_change(const char *upstream, const struct change *change);
