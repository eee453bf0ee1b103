/* The parts of tls_context_fingerprint. */
#pragma once

#include <openssl/ssl.h>
#include <stdint.h>

/* Folds into `hash` the certificates that came from a ca_file, and those that identify us. */
uint64_t fingerprint_certificates(uint64_t hash, SSL_CTX *ssl_ctx);

/* The system's trust store, by the size and age of its file and its directory. Reads neither. */
uint64_t fingerprint_system_trust(void);
