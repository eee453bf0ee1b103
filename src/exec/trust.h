/* Makes the command trust retryd's CA, beside all that it trusted before. */
#pragma once

#include "exec/scratch.h"
#include "exec/variables.h"

#include <openssl/x509.h>

/* Writes the files, and sets the variables. SSL_CERT_FILE then names the pool of all the CAs. */
bool trust_prepare(struct variables *variables, const struct scratch *scratch, const X509 *ca,
                   struct error *error);
