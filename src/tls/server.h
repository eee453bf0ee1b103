/* TLS towards clients. Once accepted, a connection is used through tls/tls.h like any other. */
#pragma once

#include "tls/tls.h"

#include <openssl/x509.h>

/* Reads the files. */
struct tls_context *tls_context_new_listener(const struct listener_tls_settings *settings,
                                             struct error *error);

/* For connections that are each given a certificate by tls_present. NULL when memory is short. */
struct tls_context *tls_context_new_nameless(void);

/* Whether this name from a client's ALPN list is one that a handshake can agree on. */
bool tls_serves_protocol(struct str name);

/* `early` is what has been read from `fd` already. NULL when memory is short. */
struct tls *tls_accept(struct tls_context *context, int fd, struct str early);

/* Before the handshake: ALPN will agree only on HTTP/1. */
void tls_decline_http2(struct tls *tls);

/* Before the handshake. False when memory is short. */
bool tls_present(struct tls *tls, X509 *leaf, EVP_PKEY *key, STACK_OF(X509) * chain);
