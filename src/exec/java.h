/* Java reads neither the proxy variables nor PEM, so it is told through JAVA_TOOL_OPTIONS. */
#pragma once

#include "exec/bundle.h"
#include "exec/scratch.h"
#include "exec/variables.h"

/* Adds the JDK's own CAs to `bundle`, and makes it Java's trust store. */
bool java_trust(struct variables *variables, const struct scratch *scratch, struct bundle *bundle,
                struct error *error);

/* `scheme` is "http" or "https". */
void java_use_proxy(struct variables *variables, const char *scheme, int port);
