/* Makes the command trust retryd's CA, beside all that it trusted before. */
#pragma once

#include "exec/scratch.h"
#include "exec/variables.h"

#include <openssl/x509.h>

/*
 * Writes the files, and sets the variables for the command `argv`. retryd's own SSL_CERT_FILE then
 * names the pool of all the CAs, so that upstreams are checked against it.
 */
bool trust_prepare(struct variables *variables, const struct scratch *scratch, const X509 *ca,
                   char **argv, struct error *error);

/* Warns if there were no CAs to pool. The log must have started. */
void trust_report(const struct variables *variables);
