/* What connections to servers have in common. tls/server.h makes the contexts for clients. */
#pragma once

#include "base/io_result.h"
#include "config/config.h"

/* Trust, identity and cached sessions. Threads share it, and each connection keeps it alive. */
struct tls_context;

/* Reads the files. Contexts without a ca_file share one copy of the system's trust store. */
struct tls_context *tls_context_new(const struct tls_settings *settings, struct error *error);

/* Default settings, for a process that may never speak TLS: it costs nothing until prepared. */
struct tls_context *tls_context_new_deferred(void);

/* A new reference, which tls_context_free gives up. */
struct tls_context *tls_context_hold(struct tls_context *context);
void tls_context_free(struct tls_context *context);

/*
 * Equal for two contexts when a connection made under one is as good as one made under the other:
 * they expect the same name, trust the same certificates and present the same. Never 0.
 */
uint64_t tls_context_fingerprint(const struct tls_context *context);

/*
 * 1 when it is ready for tls_new, or IO_FAILED when threads or memory are short. A deferred one
 * says IO_AGAIN while a thread reads the system's trust store, which is too slow for an event loop.
 */
int tls_context_prepare(struct tls_context *context);

/* The next context reads the system's trust store again. Also frees it at exit. */
void tls_forget_system_trust(void);
