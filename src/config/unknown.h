/* The error for a key that its section does not have. */
#pragma once

#include "base/error.h"
#include "config/option_spec.h"

/* Says what may have been meant by `key`, which is not among `options`. */
void unknown_key_explain(const struct option_spec *options, const char *key, struct error *cause);
