/* The name constraints (RFC 5280, section 4.2.1.10) that hold an authority to some hosts. */
#pragma once

#include "config/host_rules.h"

#include <openssl/x509.h>

/* Ports are ignored, and no rule may be a bare *. False when memory is short. */
bool constraints_add(X509 *certificate, const struct host_rules *rules);
