/* The parts of tls_context_fingerprint. Each function folds one more thing into `hash`. */
#pragma once

#include <openssl/ssl.h>
#include <stdint.h>

uint64_t fingerprint_text(uint64_t hash, const char *text);

/* The certificates that came from a ca_file, and those that identify us. */
uint64_t fingerprint_certificates(uint64_t hash, SSL_CTX *library);

/* The system's trust store, by the size and age of its file and its directory. Reads neither. */
uint64_t fingerprint_system_trust(uint64_t hash);
